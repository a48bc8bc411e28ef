// From specs to loaded kernels.
#include "attnjit/attnjit.h"
#include "binding.h"
#include "emulator/emulator.h"
#include "integers.h"
#include "runtime/cuda_device.h"
#include "site.h"

namespace attnjit::python {
namespace {

using OptionalText = std::optional<std::string>;

Site open_gpu(std::optional<int> ordinal) {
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

}  // namespace

void bind_planning(nb::module_& m) {
  const auto optional = [](const char* name) { return nb::arg(name).none(); };
  m.def("version", &version);

  nb::class_<Spec>(m, "Spec")
      .def_static("from_json", &Spec::from_json)
      .def_static("from_model", &model_spec, nb::arg("config"), nb::arg("layer"), nb::arg("absorbed"),
                  optional("page_size"), optional("dtype"), optional("kv_dtype"), nb::arg("tensor_parallel"),
                  optional("max_positions"))
      .def("index_cache", &Spec::index_cache)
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
      .def_static("open_gpu", &open_gpu, optional("ordinal"), nb::call_guard<nb::gil_scoped_release>())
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

}  // namespace attnjit::python
