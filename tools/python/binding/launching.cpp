// The methods of a Dispatch.
#include "arguments.h"
#include "binding.h"
#include "integers.h"
#include "runtime/program.h"

namespace attnjit::python {
namespace {

using CapacityTuple = std::tuple<nb::handle, nb::handle, nb::handle, nb::handle, nb::handle, nb::handle>;

Capacity to_capacity(const CapacityTuple& fields) {
  const auto& [requests, query_tokens, max_q_len, max_sms, splits, prefill_keys] = fields;
  return {whole_number("capacity.requests", requests),      whole_number("capacity.query_tokens", query_tokens),
          optional_number("capacity.max_q_len", max_q_len), optional_number("capacity.max_sms", max_sms),
          optional_number("capacity.splits", splits),       optional_number("capacity.prefill_keys", prefill_keys)};
}

/// CPU allocators do not align memory as a workspace needs, so the emulator works on an aligned copy of it.
class StagedWorkspace {
 public:
  StagedWorkspace(const Site& site, const Workspace& own) : site_(site), own_(own) {
    if (site.gpu()) return;
    copy_ = detail::device_array<std::byte>(site.device, own.bytes);
  }

  Workspace get() const { return copy_ ? Workspace{copy_.get(), own_.bytes} : own_; }

  /// Runs `work`, which uses `get()`, without the GIL.
  template <class Work>
  void use(const Work& work) const {
    const nb::gil_scoped_release no_gil;
    if (copy_) site_.device->upload(copy_.get(), own_.data, own_.bytes, nullptr);
    work();
    if (copy_) site_.device->download(own_.data, copy_.get(), own_.bytes, nullptr);
  }

 private:
  Site site_;
  Workspace own_;
  std::shared_ptr<void> copy_;
};

struct Step {
  Views views;
  StagedWorkspace workspace;
  Dispatch scheduler;
  Schedule schedule;
};

Step schedule(const Kernels& kernels, const nb::dict& given, const CapacityTuple& fields, nb::handle memory,
              StreamHandle stream, bool launch) {
  Views views(kernels.site, stream);
  Batch batch;
  read_tensors(views, given, batch);
  StagedWorkspace workspace(kernels.site, views.workspace(memory));
  const Capacity capacity = to_capacity(fields);
  if (launch) workspace.use([&] { kernels.dispatch.schedule(batch, capacity, workspace.get(), views.stream()); });
  Schedule step = kernels.dispatch.resume(batch, capacity, workspace.get());
  return {std::move(views), std::move(workspace), kernels.dispatch, std::move(step)};
}

void survey(const Kernels& kernels, const Step& step, const nb::dict& given, StreamHandle stream) {
  Views views(kernels.site, stream);
  MaskArgs mask;
  read_tensors(views, given, mask);
  step.workspace.use([&] { std::ignore = kernels.dispatch.survey(step.schedule, mask, views.stream()); });
}

void run(const Kernels& kernels, const Step& step, const nb::dict& given, bool zero_padding, bool surveyed,
         StreamHandle stream) {
  Views views(kernels.site, stream);
  AttentionArgs args{.zero_padding = zero_padding};
  read_tensors(views, given, args);
  const Schedule& own = step.schedule;
  const Schedule resumed = step.scheduler.resume(own.batch(), own.capacity(), own.workspace(), surveyed);
  step.workspace.use([&] { kernels.dispatch.run(resumed, args, views.stream()); });
}

void merge(const Kernels& kernels, const nb::dict& given, StreamHandle stream) {
  Views views(kernels.site, stream);
  MergeArgs args;
  read_tensors(views, given, args);
  const nb::gil_scoped_release no_gil;
  kernels.dispatch.merge(args, views.stream());
}

template <class Args>
auto with_batch(void (Dispatch::*method)(const Batch&, const Args&, Stream) const) {
  return [method](const Kernels& kernels, const nb::dict& given_batch, const nb::dict& given, StreamHandle stream) {
    Views views(kernels.site, stream);
    Batch batch;
    Args args;
    read_tensors(views, given_batch, batch);
    read_tensors(views, given, args);
    const nb::gil_scoped_release no_gil;
    (kernels.dispatch.*method)(batch, args, views.stream());
  };
}

}  // namespace

void bind_launching(nb::module_& m) {
  const nb::class_<Step> step(m, "Step");
  nb::class_<Kernels>(m, "Kernels")
      .def("workspace_bytes",
           [](const Kernels& kernels, const CapacityTuple& fields) {
             return kernels.dispatch.workspace_bytes(to_capacity(fields));
           })
      .def_prop_ro("identity", [](const Kernels& kernels) { return kernels.dispatch.data().identity; })
      .def("capture_id",
           [](const Kernels& kernels, StreamHandle stream) {
             return kernels.site.device->capture_id(Views(kernels.site, stream).stream());
           })
      .def("schedule", &schedule)
      .def("survey", &survey)
      .def("run", &run)
      .def("merge", &merge)
      .def("check", with_batch(&Dispatch::check))
      .def("check_append", with_batch(&Dispatch::check_append))
      .def("check_mla_append", with_batch(&Dispatch::check_mla_append))
      .def("select", with_batch(&Dispatch::select))
      .def("select_workspace_bytes",
           [](const Kernels& kernels, int query_tokens, int max_keys) {
             return kernels.dispatch.select_workspace_bytes(query_tokens, max_keys);
           })
      .def("append", with_batch(&Dispatch::append))
      .def("mla_append", with_batch(&Dispatch::mla_append))
      .def("mla_gather", with_batch(&Dispatch::mla_gather))
      .def("mla_expand", with_batch(&Dispatch::mla_expand));
}

}  // namespace attnjit::python
