// Judges a result against the reference. NaN never passes.
#pragma once

#include <optional>
#include <string>

#include "reference/attend.h"
#include "reference/problem.h"

namespace attnjit::reference {

/// Host copies of `out` and `lse`, shaped as in the problem. `lse` may be absent.
struct Result {
  Tensor out{};
  Tensor lse{};
  HostMemory memory{};
  bool started_as_poison = true;  ///< Whether every byte was 0xFF before the run.
};

struct Tolerance {
  std::optional<double> row{};      ///< Bounds each row's L2 error, relative to the row's length.
  std::optional<double> element{};  ///< Bounds each element's error by `element * (1 + |expected|)`.
  double element_share = 1;         ///< The share of the elements that must meet that bound.
  double lse = 0;                   ///< Bounds the error of `lse` by `lse + 1e-4 * |expected|`.
};

/// By rows: 2e-3 for f16, 1.2e-2 for bf16 and 8e-2 for fp8, whichever of `dtype` and `out_dtype` is coarser.
Tolerance row_tolerance(const Spec& resolved);
/// By elements: 1e-3 for f16, 1e-2 for bf16 and 1e-1 for fp8.
Tolerance element_tolerance(const Spec& resolved);

struct Verdict {
  std::string fault;           ///< What is wrong and where. Empty if nothing is.
  double worst_row_error = 0;  ///< Relative L2.

  bool ok() const { return fault.empty(); }
};

/// Compares the expected rows. It also checks the rows of no request: 0 and -inf, or with `zero_padding` off, still
/// 0xFF.
Verdict compare(const Problem& problem, const Result& result, const Expected& expected, const Tolerance& tolerance);

/// Whether the two hold the same bits.
bool identical(const Result& a, const Result& b);

}  // namespace attnjit::reference
