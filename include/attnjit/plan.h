#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "attnjit/export.h"
#include "attnjit/spec.h"

namespace attnjit {

/// A compilation target. `sm_90a` gets the Hopper kernels, and the others the portable ones. `sm_87` and `sm_110` are
/// Jetson Orin and Thor.
enum class Arch { sm_80, sm_86, sm_89, sm_90a, sm_100, sm_120, sm_87, sm_110 };

enum class Operation {
  attention,
  merge,       ///< Joins (out, lse) pairs that cover different keys.
  append,      ///< Writes new tokens to the cache.
  mla_append,  ///< Writes new tokens to a latent cache.
  mla_gather,  ///< Copies cached latents to contiguous rows.
  mla_expand,  ///< Lays out per-head K and V for MLA prefill.
  check,       ///< Validates the lengths and page ids of an attention call.
  select,      ///< The indexer: writes the lists of `select`.
};

ATTNJIT_API std::string_view name(Arch arch);
ATTNJIT_API std::string_view name(Operation operation);
ATTNJIT_API Arch parse_arch(std::string_view text);
ATTNJIT_API Operation parse_operation(std::string_view text);

/// A decision of the planner. It stands in the kernel's source as a named constant.
struct Choice {
  std::string name;
  std::string value;
  std::string reason;
};

struct Kernel {
  std::string name;     ///< The entry point, and the stem of the emitted file.
  std::string purpose;  ///< One line.
  std::string source;   ///< Self-contained CUDA C++: exactly what is compiled.
  int threads = 0;
  int shared_bytes = 0;
  std::vector<Choice> choices;
};

namespace detail {
struct PlanData;
}

/// The kernels for one spec, operation and target. Immutable and cheap to copy.
class ATTNJIT_API Plan {
 public:
  explicit Plan(std::shared_ptr<const detail::PlanData> data) : data_(std::move(data)) {}

  const Spec& spec() const;
  Operation operation() const;
  Arch arch() const;
  const std::vector<Kernel>& kernels() const;
  /// What is computed, in words, and then the kernels and the reasons for their shapes.
  std::string explain() const;

  const detail::PlanData& data() const { return *data_; }

 private:
  std::shared_ptr<const detail::PlanData> data_;
};

}  // namespace attnjit
