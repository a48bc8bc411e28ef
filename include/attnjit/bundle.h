#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "attnjit/export.h"
#include "attnjit/plan.h"
#include "attnjit/spec.h"

namespace attnjit {

namespace detail {
struct BundleData;
}

/// What a bundle has kernels for.
struct BundleItem {
  Spec spec;
  Operation operation = Operation::attention;
  Arch arch = Arch::sm_90a;
};

/// Compiled kernels for machines with no compiler, made by `Planner::bundle` or `attnjit compile`. They are code: trust
/// a bundle as you trust a shared library. Immutable and cheap to copy.
class ATTNJIT_API Bundle {
 public:
  explicit Bundle(std::shared_ptr<const detail::BundleData> data) : data_(std::move(data)) {}

  /// Both verify the checksum, and throw `invalid_argument` for a damaged bundle. The bytes are copied.
  static Bundle open(const std::filesystem::path& path);
  static Bundle from_bytes(std::span<const std::byte> bytes);

  std::span<const std::byte> bytes() const;
  /// Writes the whole file or nothing. A symbolic link stays, and its target is written.
  void save(const std::filesystem::path& path) const;

  std::vector<BundleItem> items() const;
  /// Whether this version of attnjit can launch its kernels. If not, a Planner compiles them again.
  bool current() const;
  /// Its specs and kernels, as text.
  std::string explain() const;

  const detail::BundleData& data() const { return *data_; }

 private:
  std::shared_ptr<const detail::BundleData> data_;
};

}  // namespace attnjit
