#include "reference/compare.h"

#include <algorithm>
#include <cmath>

#include "reference/numbers.h"
#include "support/formatted.h"

namespace attnjit::reference {
namespace {

double by_precision(const Spec& spec, double f16, double bf16, double fp8) {
  if (bits(spec.dtype) == 8) return fp8;
  return spec.dtype == DType::bf16 || spec.out_dtype == DType::bf16 ? bf16 : f16;
}

/// Counts one kind of fault, and keeps the first one's description.
struct Faults {
  const char* kind;
  std::size_t count = 0;
  std::string first{};

  void add(const Row& row, const std::string& detail) {
    if (count++ == 0) first = formatted("request {}, query {}, head {}: {}", row.request, row.query, row.head, detail);
  }
  std::string report(std::size_t of) const { return formatted("{} of {} {}, first at {}", count, of, kind, first); }
};

bool holds_padding(const Tensor& token, bool zero_padding, double padding) {
  if (zero_padding) {
    const std::vector<double> found = values(token);
    return std::all_of(found.begin(), found.end(), [&](double value) { return value == padding; });
  }
  const std::vector<std::byte> found = bytes(token);
  return std::all_of(found.begin(), found.end(), [](std::byte byte) { return byte == std::byte{0xff}; });
}

std::string padding_fault(const Problem& problem, const char* name, const Tensor& tensor, double padding) {
  const auto check = [&](const Tensor& tokens, std::int64_t begin, std::int64_t end, const std::string& prefix) {
    for (std::int64_t token = begin; token < end; ++token) {
      if (holds_padding(tokens.select(0, token), problem.args.zero_padding, padding)) continue;
      return formatted("{}[{}{}] belongs to no request, and {}", name, prefix, token,
                       problem.args.zero_padding ? formatted("is not {}", padding) : "was written");
    }
    return std::string();
  };

  const std::vector<Request> requests = live_requests(problem);
  if (problem.batch.q_indptr) {
    std::int64_t used = 0;
    for (const Request& request : requests) {
      const int start = get_int(problem.batch.q_indptr, {request.index});
      if (std::string fault = check(tensor, used, start, ""); !fault.empty()) return fault;
      used = start + request.q_len;
    }
    return check(tensor, used, tensor.shape[0], "");
  }
  for (std::int64_t slot = 0; slot < tensor.shape[0]; ++slot) {
    const int q_len = slot < std::ssize(requests) ? requests[slot].q_len : 0;
    std::string fault = check(tensor.select(0, slot), q_len, tensor.shape[1], formatted("{}, ", slot));
    if (!fault.empty()) return fault;
  }
  return {};
}

}  // namespace

Tolerance row_tolerance(const Spec& resolved) {
  const double row = by_precision(resolved, 2e-3, 1.2e-2, 8e-2);
  return {.row = row, .lse = 2 * row};
}

Tolerance element_tolerance(const Spec& resolved) {
  return {.element = by_precision(resolved, 1e-3, 1e-2, 1e-1), .lse = row_tolerance(resolved).lse};
}

Verdict compare(const Problem& problem, const Result& result, const Expected& expected, const Tolerance& tolerance) {
  const std::vector<Request> requests = live_requests(problem);
  const std::size_t v_dim = *problem.spec.v_head_dim;
  const double noise_floor = 1e-6 * std::sqrt(v_dim);

  Verdict verdict;
  Faults not_finite{"rows of out hold NaN or infinity"};
  Faults rows{"rows of out are wrong"};
  Faults elements{"elements of out are wrong"};
  Faults lses{"values of lse are wrong"};
  std::vector<double> got(v_dim);
  for (std::size_t n = 0; n < expected.rows.size(); ++n) {
    const Row& row = expected.rows[n];
    const double* want = &expected.out[n * v_dim];
    decode(result.out.dtype, address(requests[row.request].rows(result.out), {row.query, row.head}), got);

    double error = 0;
    double length = 0;
    for (std::size_t c = 0; c < v_dim; ++c) {
      error += (got[c] - want[c]) * (got[c] - want[c]);
      length += want[c] * want[c];
      if (tolerance.element && std::abs(got[c] - want[c]) > *tolerance.element * (1 + std::abs(want[c]))) {
        elements.add(row, formatted("channel {} is {:.6g}, not {:.6g}", c, got[c], want[c]));
      }
    }
    error = std::sqrt(error);
    length = std::sqrt(length);
    verdict.worst_row_error =
        std::max(verdict.worst_row_error, std::isnan(error) ? INFINITY : error / (length + noise_floor));
    const auto start = [&] {
      return formatted("starts {:.5g}, {:.5g} for {:.5g}, {:.5g}", got[0], got[1], want[0], want[1]);
    };
    if (!std::isfinite(error)) not_finite.add(row, start());
    if (tolerance.row && error > *tolerance.row * length + noise_floor) {
      rows.add(row, formatted("relative error {:.3g}, limit {}; {}", error / length, *tolerance.row, start()));
    }

    if (!result.lse) continue;
    const double lse = get(requests[row.request].rows(result.lse), {row.query, row.head});
    const double want_lse = expected.lse[n];
    const bool close =
        std::isinf(want_lse) ? lse == want_lse : std::abs(lse - want_lse) <= tolerance.lse + 1e-4 * std::abs(want_lse);
    if (!close) lses.add(row, formatted("{:.7g}, not {:.7g}", lse, want_lse));
  }

  if (not_finite.count > 0) {
    verdict.fault = not_finite.report(expected.rows.size());
  } else if (rows.count > 0) {
    verdict.fault = rows.report(expected.rows.size());
  } else if (static_cast<double>(elements.count) >
             (1 - tolerance.element_share) * static_cast<double>(expected.out.size())) {
    verdict.fault = elements.report(expected.out.size());
  } else if (lses.count > 0) {
    verdict.fault = lses.report(expected.rows.size());
  }
  if (!problem.args.zero_padding && !result.started_as_poison) return verdict;
  if (verdict.ok()) verdict.fault = padding_fault(problem, "out", result.out, 0);
  if (verdict.ok() && result.lse) verdict.fault = padding_fault(problem, "lse", result.lse, -INFINITY);
  return verdict;
}

bool identical(const Result& a, const Result& b) {
  return bytes(a.out) == bytes(b.out) && bytes(a.lse) == bytes(b.lse);
}

}  // namespace attnjit::reference
