// attnjit._core: the library with positional arguments. The Python files beside it give it its public face.
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "arguments.h"
#include "attnjit/attnjit.h"
#include "emulator/emulator.h"
#include "runtime/cuda_device.h"
#include "runtime/program.h"

namespace attnjit::python {
namespace {

using NoGil = nb::call_guard<nb::gil_scoped_release>;
using OptionalInt = std::optional<int>;
using OptionalText = std::optional<std::string>;
using CapacityTuple = std::tuple<nb::handle, nb::handle, nb::handle, nb::handle, nb::handle>;
using Extensions = std::vector<std::pair<nb::handle, nb::handle>>;

Capacity to_capacity(const CapacityTuple& fields) {
  const auto& [requests, query_tokens, max_q_len, max_sms, splits] = fields;
  return {whole_number("capacity.requests", requests), whole_number("capacity.query_tokens", query_tokens),
          optional_number("capacity.max_q_len", max_q_len), optional_number("capacity.max_sms", max_sms),
          optional_number("capacity.splits", splits)};
}

RequestId to_id(nb::handle id) { return whole_number<RequestId>("the request's id", id); }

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

nb::object to_text(std::string_view text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object message = to_text(error.what());
    PyErr_SetObject(nb::module_::import_("attnjit._errors").attr(exception_for(error.code())).ptr(), message.ptr());
  }
}

Site open_gpu(OptionalInt ordinal) {
  return {ordinal ? detail::open_primary_context(*ordinal) : detail::open_cuda_device()};
}

/// Runs `work(planner)` without the GIL, and then gives its warnings to Python's logging.
template <class Work>
auto with_warnings_logged(PlannerOptions options, const Work& work) {
  std::vector<std::string> warnings;
  options.log = [&](const Event& event) {
    if (event.kind == EventKind::warning) warnings.push_back(event.message);
  };
  auto result = [&] {
    const nb::gil_scoped_release no_gil;
    return work(Planner(std::move(options)));
  }();
  for (const std::string& warning : warnings) {
    nb::module_::import_("logging").attr("getLogger")("attnjit").attr("warning")("attnjit: %s", to_text(warning));
  }
  return result;
}

struct Kernels {
  Dispatch dispatch;
  Site site;
};

/// CPU allocators do not align memory as a workspace needs, so the emulator works on an aligned copy of it.
class StagedWorkspace {
 public:
  StagedWorkspace(const Site& site, const Workspace& own) : site_(site), own_(own) {
    if (site.gpu()) return;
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
              StreamHandle stream, bool launch) {
  Views views(kernels.site, stream);
  Batch batch;
  views.read(given, batch);
  StagedWorkspace workspace(kernels.site, views.workspace(memory));
  const Capacity capacity = to_capacity(fields);
  if (launch) workspace.use([&] { kernels.dispatch.schedule(batch, capacity, workspace.get(), views.stream()); });
  Schedule step = kernels.dispatch.resume(batch, capacity, workspace.get());
  return {std::move(views), std::move(workspace), std::move(step)};
}

void run(const Kernels& kernels, const Step& step, const nb::dict& given, bool zero_padding, StreamHandle stream) {
  Views views(kernels.site, stream);
  AttentionArgs args{.zero_padding = zero_padding};
  views.read(given, args);
  step.workspace.use([&] { kernels.dispatch.run(step.schedule, args, views.stream()); });
}

void merge(const Kernels& kernels, const nb::dict& given, StreamHandle stream) {
  Views views(kernels.site, stream);
  MergeArgs args;
  views.read(given, args);
  const nb::gil_scoped_release no_gil;
  kernels.dispatch.merge(args, views.stream());
}

template <class Args>
auto with_batch(void (Dispatch::*method)(const Batch&, const Args&, Stream) const) {
  return [method](const Kernels& kernels, const nb::dict& given_batch, const nb::dict& given, StreamHandle stream) {
    Views views(kernels.site, stream);
    Batch batch;
    Args args;
    views.read(given_batch, batch);
    views.read(given, args);
    const nb::gil_scoped_release no_gil;
    (kernels.dispatch.*method)(batch, args, views.stream());
  };
}

/// A PagedCache with the tensors whose pages it may copy.
struct Pages {
  Pages(const Spec& spec, const Site& site, nb::handle pages, nb::handle requests, nb::handle max_len, bool padded,
        const nb::list& storage)
      : gpu(site.gpu()),
        views(site, 0),
        cache(spec, {whole_number("pages", pages), whole_number("requests", requests), whole_number("max_len", max_len),
                     padded, view_all(storage), site.device}) {}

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
  for (const auto& [id, tokens] : extensions) step.push_back({to_id(id), whole_number("a request's tokens", tokens)});
  return step;
}

/// `config` is the JSON itself, or its path.
Spec model_spec(const std::variant<std::string, std::filesystem::path>& config, nb::handle layer, bool absorbed,
                nb::handle page_size, const OptionalText& dtype, const OptionalText& kv_dtype,
                nb::handle tensor_parallel, nb::handle max_positions) {
  const auto parse = [](const OptionalText& text) { return text ? std::optional(parse_dtype(*text)) : std::nullopt; };
  const Deployment deployment{optional_number("page_size", page_size), parse(dtype), parse(kv_dtype),
                              whole_number("tensor_parallel", tensor_parallel),
                              optional_number("max_positions", max_positions)};
  const Model model = config.index() == 0 ? Model::from_json(std::get<0>(config), deployment)
                                          : Model::open(std::get<1>(config), deployment);
  const int index = whole_number("layer", layer);
  return absorbed ? model.absorbed(index) : model.layer(index);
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
                  [](std::string_view arch) { return Site{emulator::make_device({.arch = parse_arch(arch)})}; })
      .def_prop_ro("gpu", &Site::gpu);

  // A Planner is tied to its device, which Python may choose only when it loads.
  const auto at = [](PlannerOptions options, const Site* site) {
    if (site != nullptr) options.device = site->device;
    return options;
  };
  nb::class_<PlannerOptions>(m, "Planner")
      .def(
          "__init__",
          [](PlannerOptions* self, const OptionalText& arch, std::optional<std::filesystem::path> cache_dir,
             const std::vector<std::filesystem::path>& bundles, bool compile, std::optional<bool> dependent_launch) {
            PlannerOptions options{
                .cache_dir = std::move(cache_dir), .compile = compile, .dependent_launch = dependent_launch};
            if (arch) options.arch = parse_arch(*arch);
            for (const std::filesystem::path& path : bundles) options.bundles.push_back(Bundle::open(path));
            new (self) PlannerOptions(std::move(options));
          },
          optional("arch"), optional("cache_dir"), nb::arg("bundles"), nb::arg("compile"), optional("dependent_launch"))
      .def(
          "plan",
          [at](const PlannerOptions& options, const Spec& spec, std::string_view operation, const Site* site) {
            return Planner(at(options, site)).plan(spec, parse_operation(operation));
          },
          nb::arg("spec"), nb::arg("operation"), optional("site"))
      .def("compile",
           [](const PlannerOptions& options, const std::vector<Plan>& plans) {
             with_warnings_logged(options, [&](const Planner& planner) { return planner.compile(plans); });
           })
      .def("load", [at](const PlannerOptions& options, const Plan& plan, const Site& site) {
        return Kernels{
            with_warnings_logged(at(options, &site), [&](const Planner& planner) { return planner.load(plan); }), site};
      });
}

void bind_launching(nb::module_& m) {
  m.def("written_by", &written_by);
  const nb::class_<Step> step(m, "Step");
  nb::class_<Kernels>(m, "Kernels")
      .def("workspace_bytes",
           [](const Kernels& kernels, const CapacityTuple& fields) {
             return kernels.dispatch.workspace_bytes(to_capacity(fields));
           })
      .def_prop_ro("identity", [](const Kernels& kernels) { return kernels.dispatch.data().identity; })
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
      .def(nb::init<const Spec&, const Site&, nb::handle, nb::handle, nb::handle, bool, const nb::list&>())
      .def("batch", &batch_of)
      .def("admit", [](Pages& pages, nb::handle id) { pages.cache.admit(to_id(id)); })
      .def("fork",
           [](Pages& pages, nb::handle id, nb::handle of, nb::handle tokens) {
             pages.cache.admit(to_id(id), {to_id(of), whole_number("the prefix's tokens", tokens)});
           })
      .def("free", [](Pages& pages, nb::handle id) { pages.cache.free(to_id(id)); })
      .def("extend",
           [](Pages& pages, const Extensions& step, StreamHandle stream) {
             pages.cache.extend(to_step(step), reinterpret_cast<Stream>(stream.value_or(0)));
           })
      .def("fits", [](const Pages& pages, const Extensions& step) { return pages.cache.fits(to_step(step)); })
      .def("free_pages", [](const Pages& pages) { return pages.cache.free_pages(); })
      .def("free_requests", [](const Pages& pages) { return pages.cache.free_requests(); })
      .def("contains", [](const Pages& pages, nb::handle id) { return pages.cache.contains(to_id(id)); })
      .def("length", [](const Pages& pages, nb::handle id) { return pages.cache.length(to_id(id)); })
      .def("pages", [](const Pages& pages, nb::handle id) { return pages.cache.pages(to_id(id)); });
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
