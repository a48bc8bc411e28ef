// A bundle's bytes. docs/bundles.md gives the layout, which every later version must go on reading.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "attnjit/bundle.h"
#include "codegen/launch_record.h"

namespace attnjit::detail {

constexpr std::string_view bundle_magic = "attnjit bundle\n";

struct BundledKernel {
  LaunchRecord record;  ///< Only its name is known in a bundle of another ABI.
  std::string_view cubin;
};

struct BundleEntry {
  BundleItem item;
  std::vector<BundledKernel> kernels;
};

/// The views in `entries` point into `bytes`, so it stays where it is made.
struct BundleData {
  BundleData() = default;
  BundleData(const BundleData&) = delete;
  BundleData& operator=(const BundleData&) = delete;

  std::string bytes;
  std::string origin;  ///< Its path, for messages.
  int format = 0;
  int abi = 0;
  std::string built_by;
  std::vector<BundleEntry> entries;
};

/// The bytes depend only on the set of entries: not on their order, nor on repeats. Equal cubins are stored once.
std::string encode_bundle(const std::vector<BundleEntry>& entries, std::string_view built_by, int abi = kernel_abi);

Bundle decode_bundle(std::string bytes, std::string origin);

}  // namespace attnjit::detail
