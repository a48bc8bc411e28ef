// What attnjit asks of the driver, as a stand-in for it sees. Each case is the first use of CUDA in a new process.
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <future>

#include "attnjit/attnjit.h"
#include "bench/paging.h"
#include "jit/child.h"
#include "runtime/cuda_device.h"
#include "runtime/driver.h"
#include "support/formatted.h"
#include "support/refusal.h"
#include "support/rig.h"
#include "support/scratch.h"
#include "support/text.h"

namespace attnjit::test {
namespace {

using detail::driver;

template <class Function>
Function* stand_in(const char* symbol) {
  const auto path = std::filesystem::canonical("/proc/self/exe").parent_path() / "stand-in/libcuda.so.1";
  void* library = ::dlopen(path.c_str(), RTLD_NOW);
  if (library == nullptr) throw std::runtime_error(::dlerror());
  return reinterpret_cast<Function*>(::dlsym(library, symbol));
}

std::string take_log() { return stand_in<const char*()>("stand_in_take_log")(); }
void enter_context(const char* name, int gpu) { stand_in<void(const char*, int)>("stand_in_enter_context")(name, gpu); }
CUstream stream_of(std::uintptr_t number) { return reinterpret_cast<CUstream>(number); }

void on_gpu(int capability, const std::function<void()>& body) {
  std::fflush(nullptr);
  const Child child([&] {
    const ScopedVariable model("STAND_IN_CAPABILITY", std::to_string(capability).c_str());
    take_log();
    EXPECT_NO_THROW(body());
    std::fflush(nullptr);
    return !testing::Test::HasFailure();
  });
  EXPECT_TRUE(child.succeeds());
}

Spec tiny_layer() { return {.heads = 2, .head_dim = 16, .page_size = 16}; }

/// Nothing reads it.
Tensor unreal(DType dtype, std::initializer_list<std::int64_t> shape) {
  return {reinterpret_cast<void*>(1 << 20), dtype, shape};
}

Schedule schedule_step(const Dispatch& attention, Stream stream = nullptr) {
  const Capacity capacity{.requests = 1, .query_tokens = 100};
  const Batch batch{.q_indptr = unreal(DType::int32, {2}),
                    .page_table = unreal(DType::int32, {1, 8}),
                    .kv_lens = unreal(DType::int32, {1})};
  return attention.schedule(batch, capacity, {unreal(DType::uint8, {1}).data, attention.workspace_bytes(capacity)},
                            stream);
}

AttentionArgs layer_tensors() {
  const Tensor rows = unreal(DType::bf16, {100, 2, 16}), cache = unreal(DType::bf16, {8, 16, 2, 16});
  return {.q = rows, .k = cache, .v = cache, .out = rows};
}

Dispatch load_layer(Operation operation, const PlannerOptions& options = planner_options()) {
  const Planner planner(options);
  return planner.load(planner.plan(tiny_layer(), operation));
}

/// The log of one merge.
std::string merge_once(const Dispatch& merger) {
  const Partial part{unreal(DType::bf16, {1, 2, 16}), unreal(DType::f32, {1, 2})};
  take_log();
  merger.merge({.parts = {part}, .out = part.out});
  return take_log();
}

struct GpuModel {
  int capability;
  const char* target;
};

class EveryGpu : public testing::TestWithParam<GpuModel> {};

TEST_P(EveryGpu, PlansWithoutTheDriverAndThenLoadsAndLaunches) {
  const GpuModel model = GetParam();
  on_gpu(model.capability, [&] {
    const Planner planner(planner_options());
    const Plan plan = planner.plan(tiny_layer());
    EXPECT_EQ(stand_in<int()>("stand_in_is_initialised")(), 0);
    const Dispatch attention = planner.load(plan);
    EXPECT_TRUE(mentions(take_log(), formatted("load {}\n", detail::split(model.target, 'a')[0])));
    EXPECT_EQ(name(planner.plan(tiny_layer()).arch()), model.target);

    attention.run(schedule_step(attention, stream_of(7)), layer_tensors(), stream_of(7));
    std::string expected;
    for (const char* kernel : {"schedule", "prefill", "decode", "combine"}) {
      expected += formatted("launch {} in primary0 on 7{}\n", kernel, model.capability >= 90 ? " early" : "");
    }
    EXPECT_EQ(take_log(), expected);
  });
}

TEST_P(EveryGpu, LoadsWhatWasCompiledOrBundledForItsTarget) {
  const ScratchFolder cache;
  const Planner compiler({.arch = parse_arch(GetParam().target), .cache_dir = cache.path()});
  const Plan plan = compiler.plan(tiny_layer(), Operation::merge);
  compiler.compile({&plan, 1});
  const Bundle bundle = compiler.bundle({&plan, 1});
  on_gpu(GetParam().capability, [&] {
    EXPECT_TRUE(
        mentions(merge_once(load_layer(Operation::merge, {.cache_dir = cache.path(), .compile = false})), "launch"));
    EXPECT_TRUE(mentions(
        merge_once(load_layer(Operation::merge, {.cache_dir = "", .bundles = {bundle}, .compile = false})), "launch"));
  });
}

INSTANTIATE_TEST_SUITE_P(Driver, EveryGpu,
                         testing::Values(GpuModel{80, "sm_80"}, GpuModel{86, "sm_86"}, GpuModel{87, "sm_87"},
                                         GpuModel{88, "sm_86"}, GpuModel{89, "sm_89"}, GpuModel{90, "sm_90a"},
                                         GpuModel{100, "sm_100"}, GpuModel{101, "sm_100"}, GpuModel{103, "sm_100"},
                                         GpuModel{110, "sm_110"}, GpuModel{120, "sm_120"}, GpuModel{121, "sm_120"}),
                         [](const auto& test) { return std::to_string(test.param.capability); });

TEST(Driver, ATargetThatWasNamedIsNotReplaced) {
  on_gpu(80, [] {
    EXPECT_TRUE(fails_with(ErrorCode::unsupported, "plan for sm_80 instead",
                           [] { load_layer(Operation::merge, {.arch = Arch::sm_90a}); }));
  });
  on_gpu(75,
         [] { EXPECT_TRUE(fails_with(ErrorCode::unsupported, "8.0 or later", [] { load_layer(Operation::merge); })); });
}

TEST(Driver, JetsonAndDesktopGpusGetNoneOfEachOthersCubins) {
  for (const auto& [built_for, capability] : {std::pair{Arch::sm_86, 87}, {Arch::sm_87, 89}}) {
    const Planner compiler(planner_options());
    const Plan plan = compiler.plan(tiny_layer(), Operation::merge, built_for);
    const PlannerOptions options{.cache_dir = "", .bundles = {compiler.bundle({&plan, 1})}, .compile = false};
    const std::string mend = formatted("--arch sm_{}", capability);
    on_gpu(capability, [&] {
      EXPECT_TRUE(fails_with(ErrorCode::no_compiler, mend, [&] { load_layer(Operation::merge, options); }));
    });
  }
}

TEST(Driver, ALaunchStaysInTheCallersContextIfThatIsOnTheSameGpu) {
  on_gpu(80, [] {
    const Dispatch merger = load_layer(Operation::merge);
    EXPECT_EQ(std::async(std::launch::async, merge_once, merger).get(), "launch merge in primary0 on 0\n");
    enter_context("green", 0);
    EXPECT_EQ(merge_once(merger), "launch merge in green on 0\n");
    enter_context("other", 1);
    EXPECT_EQ(merge_once(merger), "launch merge in primary0 on 0\n");
    EXPECT_EQ(merge_once(load_layer(Operation::merge)), "launch merge in other on 0\n");
  });
}

TEST(Driver, LoadsOfOneSpecShareTheirCubinsAndOnOneGpuASchedule) {
  on_gpu(80, [] {
    const Schedule step = schedule_step(load_layer(Operation::attention));
    take_log();
    const Dispatch second = load_layer(Operation::attention);
    EXPECT_EQ(take_log(), "");
    second.run(step, layer_tensors());
    EXPECT_TRUE(mentions(take_log(), "launch combine"));
    enter_context("other", 1);
    EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "another device",
                           [&] { load_layer(Operation::attention).run(step, layer_tensors()); }));
  });
}

TEST(Driver, DebuggingVariablesLeaveACaptureAloneAndSaySoOnce) {
  const ScratchFolder dumps;
  on_gpu(80, [&] {
    const ScopedVariable check("ATTNJIT_CHECK", "1"), dump("ATTNJIT_DUMP", dumps.path().c_str());
    const Dispatch attention = load_layer(Operation::attention);
    take_log();
    testing::internal::CaptureStderr();
    driver().cuStreamBeginCapture(stream_of(7), CU_STREAM_CAPTURE_MODE_GLOBAL);
    const Schedule step = schedule_step(attention, stream_of(7));
    for (int layer = 0; layer < 3; ++layer) attention.run(step, layer_tensors(), stream_of(7));
    CUgraph graph = nullptr;
    EXPECT_EQ(driver().cuStreamEndCapture(stream_of(7), &graph), CUDA_SUCCESS);
    const std::string said = testing::internal::GetCapturedStderr(), log = take_log();
    EXPECT_TRUE(mentions(said, "ATTNJIT_CHECK cannot check the calls in a CUDA graph"));
    EXPECT_TRUE(mentions(said, "ATTNJIT_DUMP cannot see the calls in a CUDA graph"));
    EXPECT_EQ(std::ranges::count(said, '\n'), 2);
    EXPECT_TRUE(mentions(log, "launch combine"));
    EXPECT_FALSE(mentions(log, "launch check"));
  });
  EXPECT_TRUE(std::filesystem::is_empty(dumps.path()));
}

TEST(Driver, CheckingNeedsItsKernelInTheBundle) {
  const Planner compiler(planner_options());
  const std::vector plans{compiler.plan(tiny_layer(), Operation::attention, Arch::sm_80),
                          compiler.plan(tiny_layer(), Operation::check, Arch::sm_80)};
  const Bundle without = compiler.bundle({plans.data(), 1}), with = compiler.bundle(plans);
  on_gpu(80, [&] {
    const ScopedVariable check("ATTNJIT_CHECK", "on");
    const auto load_from = [](const Bundle& bundle) {
      load_layer(Operation::attention, {.cache_dir = "", .bundles = {bundle}, .compile = false});
    };
    for (const char* words : {"ATTNJIT_CHECK is set, so attention also needs", "attnjit compile - --operation check"}) {
      EXPECT_TRUE(fails_with(ErrorCode::no_compiler, words, [&] { load_from(without); }));
    }
    load_from(with);
  });
}

TEST(Driver, DependentLaunchHasAnOptionAndAVariable) {
  on_gpu(90, [] {
    PlannerOptions options = planner_options();
    const ScopedVariable off("ATTNJIT_DEPENDENT_LAUNCH", "0");
    EXPECT_EQ(merge_once(load_layer(Operation::merge, options)), "launch merge in primary0 on 0\n");
    options.dependent_launch = true;
    EXPECT_EQ(merge_once(load_layer(Operation::merge, options)), "launch merge in primary0 on 0 early\n");
    const ScopedVariable wrong("ATTNJIT_DEPENDENT_LAUNCH", "maybe");
    EXPECT_TRUE(
        fails_with(ErrorCode::invalid_argument, "ATTNJIT_DEPENDENT_LAUNCH", [] { load_layer(Operation::merge); }));
  });
}

TEST(Driver, ACaptureOutlastsDroppedObjectsAndRefusedCalls) {
  on_gpu(80, [] {
    std::optional merger = load_layer(Operation::merge);
    std::optional pages = PagedCache(tiny_layer(), {.pages = 4, .requests = 1, .max_len = 64});
    pages->admit(1);
    pages->extend({{1, 5}});
    const Batch batch = schedule_step(load_layer(Operation::attention)).batch();
    take_log();

    driver().cuStreamBeginCapture(stream_of(7), CU_STREAM_CAPTURE_MODE_GLOBAL);
    EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "cannot capture", [&] {
      pages->extend({{1, 5}}, stream_of(7));
    }));
    EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "cannot capture", [&] {
      pages->accept({{1, 5}}, stream_of(7));
    }));
    EXPECT_EQ(pages->length(1), 5);
    EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "cannot capture",
                           [&] { load_layer(Operation::check).check(batch, layer_tensors(), stream_of(7)); }));
    merger.reset();
    pages.reset();
    EXPECT_TRUE(mentions(take_log(), "free"));
    CUgraph graph = nullptr;
    EXPECT_EQ(driver().cuStreamEndCapture(stream_of(7), &graph), CUDA_SUCCESS);
  });
}

/// The lines of a log that start with these words.
std::vector<std::string> lines_with(std::string_view start, const std::string& log) {
  std::vector<std::string> rests;
  for (const std::string_view line : detail::split(log, '\n')) {
    if (line.starts_with(start)) rests.emplace_back(line.substr(start.size()));
  }
  return rests;
}

// The stand-in reads an upload's source only when the host waits, so a buffer that is used again too soon shows.
TEST(Driver, ExtendNeverWaitsAndUploadsOnlyWhatIsNew) {
  on_gpu(80, [] {
    constexpr int requests = 64, steps = 100;
    const auto device = detail::open_cuda_device();
    PagedCache pages(tiny_layer(), {.pages = 1 << 19, .requests = requests, .max_len = 1 << 17});
    std::vector<Extension> step;
    for (int id = 0; id < requests; ++id) {
      pages.admit(id);
      step.push_back({id, 65536 + id});
    }
    pages.extend(step);
    for (Extension& each : step) each.tokens = 1;
    take_log();

    std::vector<int> tails(steps);
    for (int i = 0; i < steps; ++i) {
      std::rotate(step.begin() + 1, step.begin() + 7, step.end());
      const Batch& batch = pages.extend({step.begin(), step.end() - i % 3});
      device->copy(&tails[i], batch.last_page_len.data, sizeof(int), nullptr);
    }
    const std::string log = take_log();
    EXPECT_FALSE(mentions(log, "wait"));
    EXPECT_FALSE(mentions(log, "load PTX"));
    EXPECT_EQ(lines_with("launch ", log).size(), steps);
    EXPECT_EQ(lines_with("upload ", log).size(), steps);
    for (const std::string& bytes : lines_with("upload ", log)) EXPECT_LT(std::stoi(bytes), 32 * requests);
    EXPECT_LE(lines_with("pin", log).size(), 3);

    device->synchronize(nullptr);
    for (int i = 0; i < steps; ++i) EXPECT_EQ(tails[i], i % 16 + 1);
    for (int i = 0; i < steps; ++i) pages.extend(step);
    EXPECT_FALSE(mentions(take_log(), "pin")) << "a buffer that is free was not used again";
  });
}

TEST(Driver, ForksAndDraftsOfAllLayersTakeOneLaunchAndNoNvrtc) {
  on_gpu(120, [] {
    const ScopedVariable no_nvrtc("ATTNJIT_NVRTC", "/nowhere");
    PagedCacheOptions options{.pages = 64, .requests = 17, .max_len = 64};
    const Tensor layers = unreal(DType::bf16, {64, 64, 16, 2, 16});
    for (int i = 0; i < 64; ++i) options.storage.push_back(layers.select(0, i));
    PagedCache pages(tiny_layer(), options);
    pages.admit(0);
    pages.extend({{0, 20}});
    std::vector<Extension> step;
    std::vector<Draft> drafts;
    for (int id = 1; id <= 16; ++id) {
      pages.admit(id, {0, 20});
      step.push_back({id, 8});
      drafts.push_back({id, 8, {0, 3, 7}});
    }
    take_log();
    pages.extend(step, stream_of(7));
    pages.accept(drafts, stream_of(7));
    const std::string log = take_log();
    EXPECT_EQ(lines_with("launch ", log),
              (std::vector<std::string>{"move_rows in primary0 on 7", "list_pages in primary0 on 7",
                                        "move_rows in primary0 on 7"}));
    for (const char* other : {"wait", "copy", "load PTX", "pin"}) EXPECT_FALSE(mentions(log, other));
  });
}

TEST(Driver, APagedCacheNeedsThePtxCompilerOnlyToAccept) {
  on_gpu(80, [] {
    const ScopedVariable no_jit("CUDA_DISABLE_PTX_JIT", "1");
    std::array<std::array<int, 16>, 4> pool{{{1}, {2}}};
    PagedCache pages(tiny_layer(), {4, 2, 64, false, {Tensor(pool.data(), DType::int32, {4, 16})}});
    pages.admit(0);
    pages.extend({{0, 20}});
    pages.admit(1, {0, 20});
    const auto* table = static_cast<const int*>(pages.extend({{1, 1}, {0, 1}}).page_indices.data);
    EXPECT_TRUE(fails_with(ErrorCode::no_compiler, "CUDA_DISABLE_PTX_JIT", [&] { pages.accept({{0, 2, {1}}}); }));
    driver().cuStreamSynchronize(nullptr);
    EXPECT_EQ(std::vector(table, table + 4), (std::vector{0, 2, 0, 1}));
    EXPECT_EQ(pool[2], pool[1]);
  });
}

TEST(Driver, TheBenchTimesStepsForksAndDrafts) {
  on_gpu(90, [] {
    std::vector<std::string> timed;
    const auto note = [&](const bench::Measurement& row) {
      if (row.microseconds > 0) timed.push_back(row.name);
    };
    bench::measure_overheads({.planner = {.device = detail::open_cuda_device()}, .report = note},
                             bench::paging_names());
    EXPECT_EQ(timed, bench::paging_names());
    EXPECT_EQ(lines_with("launch move_rows", take_log()).size(), 2 * 200);
  });
}

}  // namespace
}  // namespace attnjit::test
