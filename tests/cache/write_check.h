// Runs `append` or `mla_append` on seeded inputs, and judges every byte that it could have written.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cache/stage.h"

namespace attnjit::cache_test {

struct WriteCase {
  const char* name = "";
  std::string spec{};
  std::vector<Lengths> requests{{3, 21}, {0, 5}, {1, 1}, {0, 0}, {6, 6}};
  std::vector<Lengths> large_requests{};  ///< Used instead on a GPU.
  ProblemOptions layout{};                ///< The forms of the batch and the cache. `fused_qkv` packs the inputs.
  Operation operation = Operation::append;
  bool portable = false;

  bool q = true;
  bool q_out = false;
  bool k_out = false;  ///< In place if the inputs are packed. Block scales need it: codes are judged from it.
  /// Each request's tokens go to its new slots in reverse, and every third is skipped.
  std::optional<DType> slots{};
  std::optional<DType> positions{};  ///< Random ones: up to 2^20, or within the table.
  bool no_batch = false;
  bool wide_offsets = false;
  bool split_table = false;  ///< A position's cosines all come before its sines.
  DType table_type = DType::f32;
  bool two_tables = false;              ///< `rope_cos` and `rope_sin`, in place of `rope_table`.
  bool every_value = false;             ///< The inputs run through all 16-bit patterns.
  std::vector<double> global_scales{};  ///< nvfp4's `G` for K and V.
};

/// Stored values must be exactly what the float64 result rounds to, give or take fp32's error before the rounding.
void check_write(const Rig& rig, const WriteCase& test);

}  // namespace attnjit::cache_test
