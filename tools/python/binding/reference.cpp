// The float64 reference, on tensors of the CPU.
#include <algorithm>
#include <cmath>

#include "arguments.h"
#include "binding.h"
#include "emulator/emulator.h"
#include "reference/spec_hooks.h"
#include "reference/validate.h"
#include "runtime/attention_args.h"
#include "runtime/batch.h"

namespace attnjit::python {
namespace {

using Doubles = nb::ndarray<double, nb::c_contig, nb::device::cpu>;

/// Refuses what `schedule` and `run` would, in their words, and then the values that they take on trust.
void check_call(reference::Problem& problem) {
  detail::Shape shape = detail::shape_of(problem.args.q);
  shape.back() = *problem.spec.v_head_dim;
  problem.args.out = problem.memory.allocate(*problem.spec.out_dtype, shape);
  detail::check_query_inputs(problem.spec, problem.batch);
  detail::attention_params(problem.spec, problem.batch, problem.args);
  reference::validate_values(problem);
}

/// Rows that belong to no request get 0 and -inf.
void scatter(const reference::Problem& problem, const reference::Expected& expected, const Doubles& out,
             const Doubles& lse) {
  std::fill_n(out.data(), out.size(), 0.0);
  std::fill_n(lse.data(), lse.size(), -INFINITY);
  const Tensor& offsets = problem.batch.q_indptr;
  const std::size_t channels = *problem.spec.v_head_dim;
  for (std::size_t n = 0; n < expected.rows.size(); ++n) {
    const auto [request, query, head] = expected.rows[n];
    const std::int64_t first = offsets ? reference::get_int(offsets, {request}) : request * problem.args.q.shape[1];
    const std::size_t row = (first + query) * problem.spec.heads + head;
    std::copy_n(&expected.out[n * channels], channels, out.data() + row * channels);
    lse.data()[row] = expected.lse[n];
  }
}

/// `out` and `lse` are shaped as for `run`.
void attend_exactly(const Spec& spec, const nb::dict& batch, const nb::dict& args, const Site& hook_site,
                    const Doubles& out, const Doubles& lse) {
  Views views(Site{emulator::make_device()}, std::nullopt);
  reference::Problem problem{.spec = spec};
  read_tensors(views, batch, problem.batch);
  read_tensors(views, args, problem.args);
  const nb::gil_scoped_release no_gil;
  check_call(problem);
  scatter(problem, reference::attend(problem, reference::spec_hooks(problem, hook_site.device)), out, lse);
}

}  // namespace

void bind_reference(nb::module_& m) { m.def("reference", &attend_exactly); }

}  // namespace attnjit::python
