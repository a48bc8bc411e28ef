#include "cli/judge.h"

#include <fmt/format.h>

#include <algorithm>

namespace attnjit::cli {
namespace {

using reference::Problem;
using reference::Result;

bool have_equal_rows(const Problem& problem, const Result& a, const Result& b) {
  return std::ranges::all_of(reference::live_requests(problem), [&](const reference::Request& request) {
    return reference::bytes(request.rows(a.out)) == reference::bytes(request.rows(b.out));
  });
}

}  // namespace

int judge(const reference::Call& call, const Result& result, const reference::Hooks& hooks, std::FILE* report) {
  const Problem& problem = call.problem;
  const reference::Tolerance tolerance = reference::row_tolerance(problem.spec);
  const reference::Expected expected = reference::attend(problem, hooks);
  const auto is_right = [&](const Result& judged, std::string_view which) {
    const reference::Verdict verdict = reference::compare(problem, judged, expected, tolerance);
    if (verdict.ok()) {
      fmt::print(report,
                 "ok: all {} {}rows match the float64 reference (largest relative error {:.1e}, limit {:.1e})\n",
                 expected.rows.size(), which, verdict.worst_row_error, *tolerance.row);
    } else {
      std::fflush(report);
      fmt::print(stderr, "attnjit: the {}result differs from the float64 reference: {}\n", which, verdict.fault);
    }
    return verdict.ok();
  };

  const bool ran_right = is_right(result, "");
  if (!call.dumped) return ran_right ? 0 : 1;
  const bool was_right = is_right(*call.dumped, "dumped ");
  fmt::print(report, "this run's out and the dumped one have {} bits\n",
             have_equal_rows(problem, result, *call.dumped) ? "the same" : "different");
  return ran_right && was_right ? 0 : 1;
}

}  // namespace attnjit::cli
