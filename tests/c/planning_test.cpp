// Each result is compared with that of the C++ call.
#include <bit>

#include "c/enums.h"
#include "c/harness.h"
#include "support/rig.h"
#include "support/scratch.h"

namespace attnjit::c_test {
namespace {

TEST(Planning, GivesTheVersion) { EXPECT_EQ(attnjit_version(), version()); }

TEST(Planning, ReadsSpecs) {
  const char* sparse = R"({"heads": 8, "head_dim": 64, "select": {"count": 32}, "indexer": {"heads": 16}})";
  EXPECT_EQ(get_text(attnjit_spec_resolved, sparse), Spec::from_json(sparse).to_json());
  EXPECT_EQ(get_text(attnjit_spec_index_cache, sparse), Spec::from_json(sparse).index_cache().to_json());
  CText text;
  EXPECT_TRUE(refused(attnjit_spec_resolved(R"({"haeds": 8})", &text.raw), "haeds", ATTNJIT_ERROR_INVALID_SPEC));
}

TEST(Planning, DescribesAPlan) {
  const CPlanner planner = make_planner({.arch = ATTNJIT_ARCH_SM_89});
  const CPlan plan = make_plan(planner, small_spec, ATTNJIT_OPERATION_ATTENTION);
  const Plan expected = Planner().plan(Spec::from_json(small_spec), Operation::attention, Arch::sm_89);
  EXPECT_EQ(get<attnjit_arch>(attnjit_plan_arch, plan), ATTNJIT_ARCH_SM_89);
  EXPECT_EQ(get_text(attnjit_plan_spec, plan), expected.spec().to_json());
  EXPECT_EQ(get_text(attnjit_plan_explain, plan), expected.explain());

  const int count = get<int>(attnjit_plan_kernel_count, plan);
  ASSERT_EQ(count, std::ssize(expected.kernels()));
  const Kernel& second = expected.kernels().at(1);
  auto kernel = get<attnjit_kernel>(attnjit_plan_kernel, plan, 1);
  EXPECT_EQ(std::tie(kernel.name, kernel.purpose, kernel.source, kernel.threads, kernel.shared_bytes),
            std::tie(second.name, second.purpose, second.source, second.threads, second.shared_bytes));
  ASSERT_EQ(kernel.choice_count, std::ssize(second.choices));
  auto choice = get<attnjit_choice>(attnjit_plan_choice, plan, 1, kernel.choice_count - 1);
  const auto& [name, value, reason] = second.choices.back();
  EXPECT_EQ(std::tie(choice.name, choice.value, choice.reason), std::tie(name, value, reason));
  EXPECT_TRUE(refused(attnjit_plan_kernel(plan, count, &kernel), "index is"));
  EXPECT_TRUE(refused(attnjit_plan_choice(plan, 0, -1, &choice), "index is -1"));

  const CPlan other = make_plan(planner, small_spec, ATTNJIT_OPERATION_MERGE, ATTNJIT_ARCH_SM_120);
  EXPECT_EQ(get<attnjit_arch>(attnjit_plan_arch, other), ATTNJIT_ARCH_SM_120);
  EXPECT_EQ(get<attnjit_operation>(attnjit_plan_operation, other), ATTNJIT_OPERATION_MERGE);
}

TEST(Planning, RefusesBadOptions) {
  const auto create = [](attnjit_planner_options options) {
    options.struct_size = sizeof options;
    CPlanner planner;
    return attnjit_planner_create(&options, &planner.raw);
  };
  attnjit_bundle* const none = nullptr;
  EXPECT_TRUE(refused(create({.arch = std::bit_cast<attnjit_arch>(15)}), "options.arch is 15"));
  EXPECT_TRUE(refused(create({.dependent_launch = std::bit_cast<attnjit_switch>(3)}), "dependent_launch is 3"));
  EXPECT_TRUE(refused(create({.bundle_count = 1}), "options.bundles is null"));
  EXPECT_TRUE(refused(create({.bundles = &none, .bundle_count = 1}), "options.bundles[0]: bundle is null"));
  EXPECT_TRUE(refused(create({.bundles = &none, .bundle_count = -1}), "a count of -1"));
  EXPECT_TRUE(refused(create({.bundles = &none, .bundle_count = INT_MAX}), "a count of 2147483647"));
  EXPECT_TRUE(refused(create({.reserved = 1}), "options.reserved is 1"));
  EXPECT_TRUE(refused(create({.compile_threads = -1}), "compile_threads is -1"));
  EXPECT_TRUE(refused(create({.source_dir = "/no/such/folder"}), "/no/such/folder"));

  CPlan plan;
  const auto wild = std::bit_cast<attnjit_operation>(-1);
  EXPECT_TRUE(refused(attnjit_planner_plan(make_planner(), small_spec, wild, ATTNJIT_ARCH_DEFAULT, &plan.raw),
                      "operation is -1"));
}

TEST(Planning, ReadsAModel) {
  const char* config = R"({"model_type": "deepseek_v3", "num_hidden_layers": 2})";
  const attnjit_deployment deployment{.struct_size = sizeof deployment,
                                      .page_size = 64,
                                      .dtype = ATTNJIT_DTYPE_F16,
                                      .kv_dtype = ATTNJIT_DTYPE_FP8_E4M3,
                                      .tensor_parallel = 8};
  const Model expected = Model::from_json(
      config, {.page_size = 64, .dtype = DType::f16, .kv_dtype = DType::fp8_e4m3, .tensor_parallel = 8});
  const auto model = get<CModel>(attnjit_model_from_json, config, &deployment);
  EXPECT_STREQ(get<const char*>(attnjit_model_type, model), "deepseek_v3");
  EXPECT_EQ(get<int>(attnjit_model_layers, model), 2);
  EXPECT_EQ(get<int>(attnjit_model_latent, model), 1);
  EXPECT_EQ(get<int>(attnjit_model_has_attention, model, 1), 1);
  EXPECT_EQ(get_text(attnjit_model_layer, model, 1), expected.layer(1).to_json());
  EXPECT_EQ(get_text(attnjit_model_absorbed, model, 1), expected.absorbed(1).to_json());

  const int parts = get<int>(attnjit_model_part_count, model, ATTNJIT_ALL_LAYERS);
  ASSERT_EQ(parts, std::ssize(expected.parts()));
  CText spec;
  attnjit_operation operation{};
  EXPECT_TRUE(refused(attnjit_model_part(model, 2, 0, &spec.raw, &operation), "layer is 2"));
  call(attnjit_model_part, model, 0, parts - 1, &spec.raw, &operation);
  EXPECT_EQ(spec.raw, expected.parts(0).back().spec.to_json());
  EXPECT_EQ(operation, c::to_c(expected.parts(0).back().operation));
}

TEST(Planning, GivesAModelsNotes) {
  const char* config = R"({"model_type": "gemma3_text"})";
  const attnjit_deployment deployment{.struct_size = sizeof deployment};
  const auto model = get<CModel>(attnjit_model_from_json, config, &deployment);
  const std::vector<std::string> notes = Model::from_json(config).notes();
  EXPECT_EQ(get<int>(attnjit_model_note_count, model), std::ssize(notes));
  EXPECT_EQ(get<const char*>(attnjit_model_note, model, 0), notes.at(0));
}

TEST(Planning, OpensAModelWithTheDefaults) {
  const char* folder = ATTNJIT_ROOT "/examples/tutorial";
  attnjit_deployment deployment{.struct_size = sizeof deployment};
  const auto model = get<CModel>(attnjit_model_open, folder, &deployment);
  EXPECT_EQ(get_text(attnjit_model_layer, model, 0), Model::open(folder).layer(0).to_json());
  EXPECT_EQ(get<int>(attnjit_model_latent, model), 0);

  deployment.max_positions = 4096;
  CModel other;
  EXPECT_TRUE(refused(attnjit_model_open(folder, &deployment, &other.raw), "max_positions is 4096"));
}

class Compiling : public testing::Test {
 protected:
  static void note(const attnjit_event* event, void* context) {
    EXPECT_EQ(event->struct_size, sizeof *event);
    EXPECT_TRUE(std::string_view(event->message).find(event->kernel) != std::string_view::npos);
    if (event->kind == ATTNJIT_EVENT_COMPILED) {
      EXPECT_GT(event->seconds, 0);
    }
    static_cast<Compiling*>(context)->events.push_back(event->kind);
  }

  attnjit_status compile_with(const attnjit_planner_options& options) const {
    CCompilation compilation;
    return attnjit_planner_compile(make_planner(options), &plan.raw, 1, &compilation.raw);
  }

  std::vector<attnjit_event_kind> events;
  const test::ScratchFolder folder;
  const char* const cache = folder.path().c_str();
  const CPlanner planner = make_planner({.cache_dir = cache, .log = note, .log_context = this});
  const CPlan plan = make_plan(planner, small_spec, ATTNJIT_OPERATION_MERGE, ATTNJIT_ARCH_SM_80);
};

TEST_F(Compiling, FillsTheCacheAndTellsTheLog) {
  const auto compilation = get<CCompilation>(attnjit_planner_compile, planner, &plan.raw, 1);
  EXPECT_EQ(events, (std::vector{ATTNJIT_EVENT_CACHE_MISS, ATTNJIT_EVENT_COMPILED}));
  ASSERT_EQ(get<int>(attnjit_compilation_kernel_count, compilation), 1);
  const auto kernel = get<attnjit_compiled_kernel>(attnjit_compilation_kernel, compilation, 0);
  const CompiledKernel expected = Planner({.cache_dir = cache}).compile({{plan.raw->value}}).at(0);
  EXPECT_TRUE(expected.from_cache && !kernel.from_cache);
  EXPECT_TRUE(std::string_view(static_cast<const char*>(kernel.cubin), kernel.cubin_bytes) == expected.cubin);
  EXPECT_EQ(std::tie(kernel.name, kernel.registers, kernel.spill_bytes, kernel.stack_bytes),
            std::tie(expected.name, expected.registers, expected.spill_bytes, expected.stack_bytes));
  EXPECT_STREQ(kernel.log, expected.log.c_str());

  EXPECT_TRUE(ok(compile_with({.no_compile = 1, .cache_dir = cache})));
  EXPECT_TRUE(refused(compile_with({.no_compile = 1, .cache_dir = ""}), "merge", ATTNJIT_ERROR_NO_COMPILER));
  EXPECT_TRUE(refused(compile_with({.cache_dir = "", .nvrtc = "/no/nvrtc"}), "/no/nvrtc", ATTNJIT_ERROR_NO_COMPILER));
  const attnjit_log_callback throws = [](const attnjit_event*, void*) { throw 7; };
  EXPECT_TRUE(refused(compile_with({.cache_dir = cache, .log = throws}), "unknown type", ATTNJIT_ERROR_INTERNAL));
}

TEST_F(Compiling, KeepsTheCacheWithinItsSize) {
  EXPECT_TRUE(ok(compile_with({.cache_dir = cache, .cache_bytes = 1})));
  EXPECT_EQ(compile_with({.no_compile = 1, .cache_dir = cache}), ATTNJIT_ERROR_NO_COMPILER);
}

TEST_F(Compiling, BuildsSavesAndOpensABundle) {
  const auto built = get<CBundle>(attnjit_planner_bundle, planner, &plan.raw, 1, 0);
  const std::filesystem::path path = folder / "merge.bundle";
  call(attnjit_bundle_save, built, path.c_str());
  const auto opened = get<CBundle>(attnjit_bundle_open, path.c_str());
  const void* data = nullptr;
  std::size_t bytes = 0;
  call(attnjit_bundle_bytes, opened, &data, &bytes);
  const auto bundle = get<CBundle>(attnjit_bundle_from_bytes, data, bytes);
  EXPECT_GT(get<CBundle>(attnjit_planner_bundle, planner, &plan.raw, 1, 1).raw->value.bytes().size(), bytes);

  EXPECT_EQ(get<int>(attnjit_bundle_current, bundle), 1);
  EXPECT_EQ(get_text(attnjit_bundle_explain, bundle), Bundle::open(path).explain());
  EXPECT_EQ(get<int>(attnjit_bundle_item_count, bundle), 1);
  CText spec;
  attnjit_operation operation{};
  attnjit_arch arch{};
  call(attnjit_bundle_item, bundle, 0, &spec.raw, &operation, &arch);
  EXPECT_EQ(Spec::from_json(spec.raw).heads, 4);
  EXPECT_EQ(std::tie(operation, arch), std::tuple(ATTNJIT_OPERATION_MERGE, ATTNJIT_ARCH_SM_80));

  CBundle damaged;
  EXPECT_TRUE(refused(attnjit_bundle_from_bytes(data, bytes - 1, &damaged.raw), "the bundle in memory"));
  EXPECT_TRUE(refused(attnjit_bundle_from_bytes(data, SIZE_MAX, &damaged.raw), "fewer than 2^63"));
  EXPECT_TRUE(refused(attnjit_bundle_save(bundle, (path / "x").c_str()), "merge.bundle", ATTNJIT_ERROR_IO_FAILED));
}

}  // namespace
}  // namespace attnjit::c_test
