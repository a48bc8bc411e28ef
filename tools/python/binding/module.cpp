// attnjit._core: the library with positional arguments. The Python files beside it give it its public face.
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "arguments.h"
#include "attnjit/attnjit.h"
#include "emulator/emulator.h"
#include "runtime/cuda_device.h"
#include "runtime/driver.h"
#include "support/fail.h"

namespace attnjit::python {
namespace {

using NoGil = nb::call_guard<nb::gil_scoped_release>;
using OptionalInt = std::optional<int>;
using OptionalText = std::optional<std::string>;
using CapacityTuple = std::tuple<int, int, OptionalInt, OptionalInt, OptionalInt>;
using Extensions = std::vector<std::pair<RequestId, int>>;

Stream to_stream(std::uintptr_t handle) { return reinterpret_cast<Stream>(handle); }

Capacity to_capacity(const CapacityTuple& fields) {
  const auto& [requests, query_tokens, max_q_len, max_sms, splits] = fields;
  return {requests, query_tokens, max_q_len, max_sms, splits};
}

const char* exception_for(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_spec:
      return "SpecError";
    case ErrorCode::invalid_argument:
      return "ArgumentError";
    case ErrorCode::unsupported:
      return "UnsupportedError";
    case ErrorCode::no_compiler:
    case ErrorCode::compile_failed:
      return "CompileError";
    case ErrorCode::no_device:
    case ErrorCode::device_failed:
      return "DeviceError";
    case ErrorCode::io_failed:
      return "FileError";
    case ErrorCode::out_of_pages:
      return "OutOfPagesError";
  }
  return "Error";
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const std::string_view text = error.what();
    const nb::object message = nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
    PyErr_SetObject(nb::module_::import_("attnjit._errors").attr(exception_for(error.code())).ptr(), message.ptr());
  }
}

/// With an ordinal, that GPU's primary context, which is the one that the CUDA runtime and torch use.
Site open_gpu(OptionalInt ordinal) {
  const detail::Driver& cuda = detail::driver();
  std::optional<detail::ContextScope> scope;
  CUdevice device = 0;
  if (ordinal) {
    if (cuda.cuDeviceGet(&device, *ordinal) != CUDA_SUCCESS) {
      detail::fail(ErrorCode::no_device, "device is cuda:{}, and the driver sees no such GPU", *ordinal);
    }
    CUcontext context = nullptr;
    detail::check(cuda.cuDevicePrimaryCtxRetain(&context, device), "creating a CUDA context");
    scope.emplace(context);
  }
  Site site{.device = detail::open_cuda_device(), .gpu = {}};
  detail::check(cuda.cuCtxGetDevice(&device), "querying the GPU");
  site.gpu = device;
  return site;
}

struct Kernels {
  Dispatch dispatch;
  Site site;
};

/// CPU allocators do not align memory as a workspace needs, so the emulator works on an aligned copy of it.
class StagedWorkspace {
 public:
  StagedWorkspace(const Site& site, const Workspace& own) : site_(site), own_(own) {
    if (site.gpu) return;
    copy_ = {site.device->allocate(own.bytes), [device = site.device](void* data) { device->release(data); }};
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
  Schedule schedule;
};

Step schedule(const Kernels& kernels, const nb::dict& given, const CapacityTuple& fields, nb::handle memory,
              std::uintptr_t stream, bool launch) {
  Views views(kernels.site, to_stream(stream));
  Batch batch;
  views.read(given, batch);
  StagedWorkspace workspace(kernels.site, views.workspace(memory));
  const Capacity capacity = to_capacity(fields);
  if (launch) workspace.use([&] { kernels.dispatch.schedule(batch, capacity, workspace.get(), to_stream(stream)); });
  Schedule step = kernels.dispatch.resume(batch, capacity, workspace.get());
  return {std::move(views), std::move(workspace), std::move(step)};
}

void run(const Kernels& kernels, const Step& step, const nb::dict& given, bool zero_padding, std::uintptr_t stream) {
  Views views(kernels.site, to_stream(stream));
  AttentionArgs args{.zero_padding = zero_padding};
  views.read(given, args);
  step.workspace.use([&] { kernels.dispatch.run(step.schedule, args, to_stream(stream)); });
}

void merge(const Kernels& kernels, const nb::dict& given, std::uintptr_t stream) {
  Views views(kernels.site, to_stream(stream));
  MergeArgs args;
  views.read(given, args);
  const nb::gil_scoped_release no_gil;
  kernels.dispatch.merge(args, to_stream(stream));
}

template <class Args>
auto with_batch(void (Dispatch::*method)(const Batch&, const Args&, Stream) const) {
  return [method](const Kernels& kernels, const nb::dict& given_batch, const nb::dict& given, std::uintptr_t stream) {
    Views views(kernels.site, to_stream(stream));
    Batch batch;
    Args args;
    views.read(given_batch, batch);
    views.read(given, args);
    const nb::gil_scoped_release no_gil;
    (kernels.dispatch.*method)(batch, args, to_stream(stream));
  };
}

/// A PagedCache with the tensors whose pages it may copy.
struct Pages {
  Pages(const Spec& spec, const Site& site, int pages, int requests, int max_len, bool padded, const nb::list& storage)
      : gpu(site.gpu),
        views(site, nullptr),
        cache(spec, {pages, requests, max_len, padded, view_all(storage), site.device}) {}

  std::vector<Tensor> view_all(const nb::list& storage) {
    std::vector<Tensor> tensors;
    for (const nb::handle tensor : storage) tensors.push_back(views.of("storage", tensor, true));
    return tensors;
  }

  OptionalInt gpu;
  Views views;
  PagedCache cache;
};

/// The tables as DLPack arrays, which keep the cache alive.
nb::dict batch_of(nb::pointer_and_handle<Pages> pages) {
  const Batch& tables = pages.p->cache.batch();
  const OptionalInt gpu = pages.p->gpu;
  nb::dict arrays;
  const auto add = [&](const char* name, const Tensor& table) {
    if (!table) return;
    const std::vector<std::size_t> shape(table.shape.begin(), table.shape.begin() + table.rank);
    arrays[name] = nb::ndarray<nb::array_api>(table.data, shape.size(), shape.data(), pages.h, table.strides.data(),
                                              nb::dtype<int>(), gpu ? nb::device::cuda::value : nb::device::cpu::value,
                                              gpu.value_or(0));
  };
  add("q_indptr", tables.q_indptr);
  add("q_lens", tables.q_lens);
  add("page_table", tables.page_table);
  add("kv_lens", tables.kv_lens);
  add("page_indptr", tables.page_indptr);
  add("page_indices", tables.page_indices);
  add("last_page_len", tables.last_page_len);
  add("live_requests", tables.live_requests);
  return arrays;
}

std::vector<Extension> to_step(const Extensions& extensions) {
  std::vector<Extension> step;
  step.reserve(extensions.size());
  for (const auto& [id, tokens] : extensions) step.push_back({id, tokens});
  return step;
}

Spec model_spec(const std::string& config, int layer, bool absorbed, OptionalInt page_size, const OptionalText& dtype,
                const OptionalText& kv_dtype, int tensor_parallel, OptionalInt max_positions) {
  const auto parse = [](const OptionalText& text) { return text ? std::optional(parse_dtype(*text)) : std::nullopt; };
  const Model model =
      Model::from_json(config, {page_size, parse(dtype), parse(kv_dtype), tensor_parallel, max_positions});
  return absorbed ? model.absorbed(layer) : model.layer(layer);
}

void bind_planning(nb::module_& m) {
  const auto optional = [](const char* name) { return nb::arg(name).none(); };
  m.def("version", &version);

  nb::class_<Spec>(m, "Spec")
      .def_static("from_json", &Spec::from_json)
      .def_static("from_model", &model_spec, nb::arg("config"), nb::arg("layer"), nb::arg("absorbed"),
                  optional("page_size"), optional("dtype"), optional("kv_dtype"), nb::arg("tensor_parallel"),
                  optional("max_positions"))
      .def("to_json", &Spec::to_json);

  nb::class_<Plan>(m, "Plan")
      .def_prop_ro("spec_json", [](const Plan& plan) { return plan.spec().to_json(); })
      .def_prop_ro("arch", [](const Plan& plan) { return name(plan.arch()); })
      .def_prop_ro("operation", [](const Plan& plan) { return name(plan.operation()); })
      .def("explain", &Plan::explain)
      .def("sources", [](const Plan& plan) {
        nb::dict sources;
        for (const Kernel& kernel : plan.kernels()) sources[kernel.name.c_str()] = kernel.source;
        return sources;
      });

  nb::class_<Site>(m, "Site")
      .def_static("open_gpu", &open_gpu, optional("ordinal"), NoGil())
      .def_static("emulate",
                  [](std::string_view arch) {
                    return Site{emulator::make_device({.arch = parse_arch(arch)}), {}};
                  })
      .def_ro("gpu", &Site::gpu);

  // A Planner is tied to its device, which Python may choose only when it loads.
  const auto planner = [](PlannerOptions options, const Site* site) {
    if (site != nullptr) options.device = site->device;
    return Planner(std::move(options));
  };
  nb::class_<PlannerOptions>(m, "Planner")
      .def(
          "__init__",
          [](PlannerOptions* self, const OptionalText& arch, std::optional<std::filesystem::path> cache_dir,
             const std::vector<std::filesystem::path>& bundles, bool compile) {
            PlannerOptions options{.cache_dir = std::move(cache_dir), .compile = compile};
            if (arch) options.arch = parse_arch(*arch);
            for (const std::filesystem::path& path : bundles) options.bundles.push_back(Bundle::open(path));
            new (self) PlannerOptions(std::move(options));
          },
          optional("arch"), optional("cache_dir"), nb::arg("bundles"), nb::arg("compile"))
      .def(
          "plan",
          [planner](const PlannerOptions& options, const Spec& spec, std::string_view operation, const Site* site) {
            return planner(options, site).plan(spec, parse_operation(operation));
          },
          nb::arg("spec"), nb::arg("operation"), optional("site"))
      .def(
          "compile",
          [](const PlannerOptions& options, const std::vector<Plan>& plans) { Planner(options).compile(plans); },
          NoGil())
      .def(
          "load",
          [planner](const PlannerOptions& options, const Plan& plan, const Site& site) {
            return Kernels{planner(options, &site).load(plan), site};
          },
          NoGil());
}

void bind_launching(nb::module_& m) {
  m.def("written_by", &written_by);
  const nb::class_<Step> step(m, "Step");
  nb::class_<Kernels>(m, "Kernels")
      .def("workspace_bytes",
           [](const Kernels& kernels, const CapacityTuple& fields) {
             return kernels.dispatch.workspace_bytes(to_capacity(fields));
           })
      .def("schedule", &schedule)
      .def("run", &run)
      .def("merge", &merge)
      .def("check", with_batch(&Dispatch::check))
      .def("append", with_batch(&Dispatch::append))
      .def("mla_append", with_batch(&Dispatch::mla_append))
      .def("mla_gather", with_batch(&Dispatch::mla_gather))
      .def("mla_expand", with_batch(&Dispatch::mla_expand));
}

void bind_pages(nb::module_& m) {
  nb::class_<Pages>(m, "Pages")
      .def(nb::init<const Spec&, const Site&, int, int, int, bool, const nb::list&>())
      .def("batch", &batch_of)
      .def("admit", [](Pages& pages, RequestId id) { pages.cache.admit(id); })
      .def("fork",
           [](Pages& pages, RequestId id, RequestId of, int tokens) {
             pages.cache.admit(id, {of, tokens});
           })
      .def("free", [](Pages& pages, RequestId id) { pages.cache.free(id); })
      .def("extend", [](Pages& pages, const Extensions& step,
                        std::uintptr_t stream) { pages.cache.extend(to_step(step), to_stream(stream)); })
      .def("fits", [](const Pages& pages, const Extensions& step) { return pages.cache.fits(to_step(step)); })
      .def("free_pages", [](const Pages& pages) { return pages.cache.free_pages(); })
      .def("free_requests", [](const Pages& pages) { return pages.cache.free_requests(); })
      .def("contains", [](const Pages& pages, RequestId id) { return pages.cache.contains(id); })
      .def("length", [](const Pages& pages, RequestId id) { return pages.cache.length(id); })
      .def("pages", [](const Pages& pages, RequestId id) { return pages.cache.pages(id); });
}

}  // namespace
}  // namespace attnjit::python

NB_MODULE(_core, m) {
  nanobind::set_leak_warnings(false);  // torch's operator registry keeps the package alive past the end.
  nanobind::register_exception_translator(attnjit::python::translate);
  attnjit::python::bind_planning(m);
  attnjit::python::bind_launching(m);
  attnjit::python::bind_pages(m);
}
