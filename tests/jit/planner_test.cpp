// From source to loaded kernel with the real NVRTC. The kernels are tiny, and the GPU only notes what it is given.
#include "attnjit/planner.h"

#include <dlfcn.h>

#include <future>

#include "format1_bundle.h"
#include "jit/archive.h"
#include "jit/bundle_format.h"
#include "jit/child.h"
#include "jit/compile_log.h"
#include "jit/find_nvrtc.h"
#include "jit/nvrtc.h"
#include "plan/make_plan.h"
#include "runtime/device.h"
#include "support/files.h"
#include "support/formatted.h"
#include "support/refusal.h"
#include "support/scratch.h"

namespace attnjit::test {
namespace {

using namespace detail;
using enum ErrorCode;
namespace fs = std::filesystem;

class PaperGpu final : public Device {
 public:
  explicit PaperGpu(int capability) : info_{"a GPU", capability, 4, 100'000} {}

  const DeviceInfo& info() const override { return info_; }
  std::shared_ptr<const Compiler> compiler() const override { return nullptr; }
  std::unique_ptr<Function> load(const LaunchRecord& given_record, const std::string& given_code) override {
    record = given_record;
    code = given_code;
    return nullptr;
  }
  void encode_tensor_map(void*, const TensorMapShape&) const override {}
  void* allocate(std::size_t) override { return nullptr; }
  void release(void*) noexcept override {}
  void upload(void*, const void*, std::size_t, Stream) override {}
  void download(void*, const void*, std::size_t, Stream) override {}
  void copy(void*, const void*, std::size_t, Stream) override {}
  void fill(void*, std::uint8_t, std::size_t, Stream) override {}
  void synchronize(Stream) override {}

  LaunchRecord record;
  std::string code;

 private:
  DeviceInfo info_;
};

const Spec& small_spec() {
  static const Spec spec =
      Spec{.heads = 4, .kv_heads = 2, .head_dim = 64, .page_size = 16, .mask = {.window = 128}, .sinks = true}
          .resolved();
  return spec;
}

Plan tiny_plan(Arch arch, const std::string& body = "*out = 1;", int shared_bytes = 1024) {
  const std::string source =
      formatted("// tiny, for {}\n\n// ======== tiny.cu\nextern \"C\" __global__ void tiny(float* out) {{\n{}\n}}\n",
                name(arch), body);
  return Plan(std::make_shared<PlanData>(
      PlanData{.spec = small_spec(),
               .operation = Operation::merge,
               .arch = arch,
               .kernels = {{"tiny", "a test", source, 32, shared_bytes, {}}},
               .launches = {{.name = "tiny", .threads = 32, .shared_bytes = shared_bytes, .tile_rows = 7}}}));
}

std::string cubin_of(const Plan& plan, const std::string& target, bool line_info = true) {
  return Nvrtc(find_nvrtc({}), target, line_info).compile("tiny", plan.kernels()[0].source).code;
}

class Loading : public testing::Test {
 protected:
  /// The code that a GPU of this compute capability is given.
  std::string load(const Plan& plan, int capability = 90) {
    options.device = gpu = std::make_shared<PaperGpu>(capability);
    events.clear();
    Planner(options).load(plan);
    return gpu->code;
  }

  CompiledKernel compile(const Plan& plan) const { return Planner(options).compile({&plan, 1}).at(0); }
  Bundle bundle(const std::vector<Plan>& plans) const { return Planner(options).bundle(plans); }

  ScratchFolder scratch;
  std::vector<EventKind> events;
  std::shared_ptr<PaperGpu> gpu;
  PlannerOptions options{.cache_dir = scratch / "cache",
                         .log = [this](const Event& event) { events.push_back(event.kind); }};
};

TEST_F(Loading, CompilesOnceAndThenHits) {
  const Plan plan = tiny_plan(Arch::sm_90a);
  const std::string cubin = load(plan);
  EXPECT_TRUE(cubin.starts_with("\177ELF"));
  EXPECT_TRUE(mentions(cubin, "tiny.cu")) << "there is no line info";
  EXPECT_EQ(events, (std::vector{EventKind::cache_miss, EventKind::compiled, EventKind::loaded}));
  options.compile = false;
  EXPECT_EQ(load(plan), cubin);
  EXPECT_EQ(events, (std::vector{EventKind::cache_hit, EventKind::loaded}));
  EXPECT_TRUE(compile(plan).from_cache);
}

TEST_F(Loading, APortablePlanIsCompiledForTheGpuPresent) {
  const Plan plan = tiny_plan(Arch::sm_80);
  EXPECT_EQ(load(plan, 90), cubin_of(plan, "sm_90"));
  EXPECT_EQ(load(plan, 87), cubin_of(plan, "sm_87"));
  EXPECT_EQ(compile(plan).cubin, cubin_of(plan, "sm_80"));
}

TEST_F(Loading, RefusesAGpuThatCannotRunThePlan) {
  EXPECT_TRUE(fails_with(unsupported, "plan for sm_100 instead", [&] { load(tiny_plan(Arch::sm_90a), 100); }));
  EXPECT_TRUE(fails_with(unsupported, "plan for sm_86 instead", [&] { load(tiny_plan(Arch::sm_89), 86); }));
  EXPECT_TRUE(fails_with(unsupported, "plan for sm_89 instead", [&] { load(tiny_plan(Arch::sm_120), 89); }));
  EXPECT_TRUE(fails_with(unsupported, "8.0 or later", [&] { load(tiny_plan(Arch::sm_80), 75); }));
  EXPECT_TRUE(fails_with(unsupported, "needs 100001 bytes", [&] { load(tiny_plan(Arch::sm_80, "", 100'001), 86); }));
  EXPECT_TRUE(fails_with(no_compiler, "but not sm_999", [&] { load(tiny_plan(Arch::sm_80), 999); }));
}

TEST_F(Loading, PlansForTheDeviceGiven) {
  options.device = std::make_shared<PaperGpu>(89);
  EXPECT_EQ(Planner(options).plan(small_spec()).arch(), Arch::sm_89);
  options.arch = Arch::sm_80;
  EXPECT_EQ(Planner(options).plan(small_spec()).arch(), Arch::sm_80);
}

TEST_F(Loading, ReportsRegistersAndStack) {
  const CompiledKernel lean = compile(tiny_plan(Arch::sm_80));
  EXPECT_GT(lean.registers, 0);
  EXPECT_EQ(lean.stack_bytes + lean.spill_bytes, 0);
  EXPECT_EQ(
      compile(tiny_plan(Arch::sm_80, "volatile float a[64]; a[threadIdx.x] = 1; *out = a[blockIdx.x];")).stack_bytes,
      256);

  const auto spilled = resources_in(
      "  24 bytes stack frame, 20 bytes spill stores, 16 bytes spill loads\nUsed 255 registers, used 1 barriers");
  EXPECT_EQ(spilled->registers, 255);
  EXPECT_EQ(spilled->spill_bytes, 36);
  EXPECT_FALSE(resources_in("g++ has nothing to say"));
}

TEST_F(Loading, WarnsOfAKernelThatSpillsAlsoWhenItIsCached) {
  const Plan plan = tiny_plan(Arch::sm_80, R"(float a[400];
      _Pragma("unroll") for (int i = 0; i < 400; ++i) a[i] = ((volatile float*)out)[i];
      _Pragma("unroll") for (int i = 0; i < 400; ++i) ((volatile float*)out)[i] = a[399 - i];)");
  load(plan, 80);
  EXPECT_EQ(events, (std::vector{EventKind::cache_miss, EventKind::compiled, EventKind::warning, EventKind::loaded}));
  load(plan, 80);
  EXPECT_EQ(events, (std::vector{EventKind::cache_hit, EventKind::warning, EventKind::loaded}));
  EXPECT_TRUE(mentions(
      slowdown_in("ptxas info    : (C7512) Potential Performance Loss: wgmma.mma_async instructions are serialized"),
      "(C7512)"));
}

TEST_F(Loading, Nvrtc120NamesTheVersionThatFp8OnAdaNeeds) {
  options.nvrtc = environment("ATTNJIT_TEST_NVRTC_12_0");
  if (options.nvrtc.empty() && environment("CI").empty()) GTEST_SKIP() << "ATTNJIT_TEST_NVRTC_12_0 is not set";
  const Spec spec{.heads = 1, .head_dim = 16, .kv_dtype = DType::fp8_e4m3};
  EXPECT_TRUE(
      fails_with(no_compiler, "12.1 or later", [&] { compile(make_plan(spec, Operation::append, Arch::sm_89)); }));
  EXPECT_TRUE(mentions(compile(make_plan(spec, Operation::append, Arch::sm_86)).log, "NVRTC 12.0"));
}

TEST_F(Loading, AnErrorShowsItsLines) {
  const Plan plan = tiny_plan(Arch::sm_80, "int a = 1;\n*out = b;");
  EXPECT_TRUE(fails_with(compile_failed, "identifier \"b\" is undefined", [&] { compile(plan); }));
  EXPECT_TRUE(fails_with(compile_failed, "      5 | int a = 1;\n>     6 | *out = b;", [&] { compile(plan); }));
}

TEST_F(Loading, AnErrorInAHookIsReportedAgainstTheUsersText) {
  const auto compile_hooks = [&](const std::string& score_mod, const std::string& mask_mod) {
    Spec spec = small_spec();
    spec.score_mod = score_mod;
    spec.mask_mod = mask_mod;
    compile(make_plan(spec, Operation::attention, Arch::sm_80));
  };
  EXPECT_TRUE(fails_with(invalid_spec, "score_mod:2:7: identifier \"kvpos\" is undefined\n    2 * kvpos\n        ^",
                         [&] { compile_hooks("score +\n  2 * kvpos", ""); }));
  EXPECT_TRUE(
      fails_with(invalid_spec, "mask_mod:1:9: expected an expression", [&] { compile_hooks("score", "kv_pos <"); }));

  const Error from_gcc(compile_failed, "/tmp/k.cu:3:4: error: 'x' was not declared\n");
  EXPECT_TRUE(mentions(explain_failure(from_gcc, "k", "(\n// begin mask_mod\n1 +x\n// end mask_mod\n)").what(),
                       "mask_mod:1:4: 'x' was not declared"));
}

TEST_F(Loading, AnEditedSourceReplacesOnlyItsOwnKernel) {
  const Plan plan = tiny_plan(Arch::sm_90a);
  const Plan edited = tiny_plan(Arch::sm_90a, "*out = 2;");
  options.bundles = {bundle({plan})};
  options.source_dir = scratch / "sources";
  EXPECT_TRUE(fails_with(invalid_argument, "does not exist", [&] { load(plan); }));
  fs::create_directory(options.source_dir);
  write_file(options.source_dir / "tiny.cu", edited.kernels()[0].source);
  EXPECT_EQ(load(plan), cubin_of(edited, "sm_90a"));

  const Plan other = tiny_plan(Arch::sm_80);
  EXPECT_EQ(load(other), cubin_of(other, "sm_90"));
  EXPECT_EQ(events.front(), EventKind::warning);
}

TEST_F(Loading, AChildCompilesWhateverItsParentWasDoing) {
  options.log = {};
  compile(tiny_plan(Arch::sm_80));
  EXPECT_EQ(::dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD), nullptr) << "compiling opened the driver";
  std::atomic<bool> stop = false;
  auto busy = std::async(std::launch::async, [&] {
    for (int i = 0; !stop; ++i) compile(tiny_plan(Arch::sm_80, formatted("*out = {};", i)));
  });
  for (int i = 0; i < 4; ++i) {
    EXPECT_TRUE(
        Child([&] { return compile(tiny_plan(Arch::sm_86, formatted("*out = {};", i))).registers > 0; }).succeeds());
  }
  stop = true;
  busy.get();
}

using Bundles = Loading;

TEST_F(Bundles, LoadWithNoCompilerAndNoCache) {
  const Plan hopper = tiny_plan(Arch::sm_90a);
  const Plan ampere = tiny_plan(Arch::sm_80);
  bundle({hopper, ampere}).save(scratch / "a.bundle");
  const Bundle opened = Bundle::open(scratch / "a.bundle");
  options.cache_dir = "";
  options.nvrtc = scratch / "nowhere";
  for (const Bundle& given : {opened, Bundle::from_bytes(opened.bytes())}) {
    options.bundles = {given};
    EXPECT_EQ(load(hopper), cubin_of(hopper, "sm_90a", false));
    EXPECT_EQ(events, (std::vector{EventKind::bundle_hit, EventKind::loaded}));
    EXPECT_EQ(gpu->record, hopper.data().launches[0]);
  }
  EXPECT_EQ(load(tiny_plan(Arch::sm_89), 89), cubin_of(ampere, "sm_80", false));
  EXPECT_TRUE(fails_with(no_compiler, "--arch sm_120", [&] { load(tiny_plan(Arch::sm_120), 120); }));
}

TEST_F(Bundles, ServeEverySpecThatAgreesInTheKeysUsed) {
  Spec spec = small_spec();
  options.bundles = {bundle({make_plan(spec, Operation::merge, Arch::sm_90a)})};
  options.compile = false;
  spec.mask.window = 7;
  load(make_plan(spec, Operation::merge, Arch::sm_90a));
  EXPECT_EQ(events.front(), EventKind::bundle_hit);
  spec.heads = 8;
  EXPECT_TRUE(fails_with(no_compiler, "No bundle has", [&] { load(make_plan(spec, Operation::merge, Arch::sm_90a)); }));
}

TEST_F(Bundles, ServeAScaleThatIsTheSameInFp32) {
  Spec spec = small_spec();
  spec.scale = 0.1;
  options.bundles = {bundle({make_plan(spec, Operation::attention, Arch::sm_80)})};
  options.compile = false;
  spec.scale = 0.1 + 1e-12;
  load(make_plan(spec, Operation::attention, Arch::sm_80), 80);
  EXPECT_EQ(events.front(), EventKind::bundle_hit);
  spec.scale = 0.1 + 1e-7;
  EXPECT_TRUE(
      fails_with(no_compiler, "No bundle has", [&] { load(make_plan(spec, Operation::attention, Arch::sm_80), 80); }));
}

TEST_F(Bundles, OutliveARetuning) {
  options.bundles = {bundle({tiny_plan(Arch::sm_90a, "*out = 1;", 2048)})};
  load(tiny_plan(Arch::sm_90a, "*out = 2;", 4096));
  EXPECT_EQ(gpu->record.shared_bytes, 2048);
}

TEST_F(Bundles, AMissWithCompilingOffGivesTheCommand) {
  options.bundles = {bundle({tiny_plan(Arch::sm_80)})};
  options.compile = false;
  const std::string command =
      "attnjit compile - --operation merge --arch sm_90a -o extra.bundle <<'SPEC'\n" + small_spec().to_json();
  EXPECT_TRUE(fails_with(no_compiler, command, [&] { load(tiny_plan(Arch::sm_90a)); }));
}

TEST_F(Bundles, AreTheSameWhateverTheOrderTheCacheAndTheWorkingDirectory) {
  const Plan a = tiny_plan(Arch::sm_80);
  const Plan b = tiny_plan(Arch::sm_90a);
  const auto bytes = [&](const std::vector<Plan>& plans) { return Planner(options).bundle(plans, true).data().bytes; };
  const std::string first = bytes({a, b});
  EXPECT_EQ(bytes({b, a, b}), first);
  const Child elsewhere([&] {
    fs::current_path(scratch.path());
    options.cache_dir = "other";
    return bytes({a, b}) == first;
  });
  EXPECT_TRUE(elsewhere.succeeds());
}

TEST_F(Bundles, TheFirstFormatOpensAndItsSpecsAreCompiledAgain) {
  const Bundle old = decode_bundle(std::string(format1_bundle), "old.bundle");
  ASSERT_EQ(old.items().size(), 1U);
  EXPECT_EQ(old.items()[0].spec, small_spec());
  EXPECT_EQ(old.items()[0].operation, Operation::merge);
  EXPECT_EQ(old.items()[0].arch, Arch::sm_80);
  EXPECT_FALSE(old.current());
  EXPECT_TRUE(mentions(old.explain(), "merge for sm_80"));

  const Plan plan = tiny_plan(Arch::sm_80);
  options.bundles = {old};
  options.compile = false;
  EXPECT_TRUE(fails_with(no_compiler, "attnjit compile 'old.bundle' -o new.bundle", [&] { load(plan, 80); }));
  options.compile = true;
  EXPECT_EQ(load(plan, 80), cubin_of(plan, "sm_80"));
}

TEST_F(Bundles, DamageIsRefused) {
  const std::string good = std::string(format1_bundle);
  for (std::size_t at = 0; at < good.size(); ++at) {
    std::string flipped = good;
    flipped[at] ^= 1 << at % 8;
    ASSERT_TRUE(fails_with(invalid_argument, "x.bundle is", [&] { decode_bundle(flipped, "x.bundle"); }));
    ASSERT_TRUE(fails_with(invalid_argument, "x.bundle is", [&] { decode_bundle(good.substr(0, at), "x.bundle"); }));
  }
  EXPECT_TRUE(fails_with(invalid_argument, "use a newer attnjit",
                         [] { decode_bundle(ArchiveWriter(bundle_magic).number(2).sealed(), "x"); }));
}

TEST(Source, HoldsAHookExactlyAsItWasWritten) {
  const std::string hook =
      "score /*\n#include \"ptx/tma.cuh\"\n#include \"none\"\n#pragma once\n// clang-format off */";
  Spec spec{.heads = 1, .head_dim = 64};
  spec.score_mod = hook;
  const Plan plan = Planner().plan(spec);
  EXPECT_TRUE(mentions(plan.kernels().at(1).source, "\n" + hook + "\n"));
}

TEST(FindNvrtc, KnowsToolkitsCondaAndWheels) {
  for (const char* place :
       {"libnvrtc.so.12", "lib64/libnvrtc.so.13", "lib/libnvrtc.so.12", "targets/x86_64-linux/lib/libnvrtc.so.13",
        "lib/python3.12/site-packages/nvidia/cu13/lib/libnvrtc.so.13",
        "lib/python3.9/site-packages/nvidia/cuda_nvrtc/lib/libnvrtc.so.12"}) {
    const ScratchFolder prefix;
    fs::create_directories((prefix / place).parent_path());
    write_file(prefix / place, "");
    EXPECT_EQ(find_nvrtc({.given = prefix.path()}), prefix / place);
    EXPECT_EQ(find_nvrtc({.given = prefix / place}), prefix / place);
  }
}

TEST(FindNvrtc, PrefersOneThatTheDriverCanUseUnlessOneIsNamed) {
  const ScratchFolder scratch;
  for (const std::string major : {"12", "13"}) {
    fs::create_directories(scratch / major / "lib");
    write_file(scratch / major / ("lib/libnvrtc.so." + major), "not a library");
  }
  const ScopedVariable unnamed("ATTNJIT_NVRTC", nullptr), no_path("LD_LIBRARY_PATH", nullptr),
      no_cuda("CUDA_PATH", nullptr);
  const ScopedVariable toolkit("CUDA_HOME", (scratch / "13").c_str()), venv("VIRTUAL_ENV", (scratch / "12").c_str());
  EXPECT_EQ(find_nvrtc({}).filename(), "libnvrtc.so.13");
  EXPECT_EQ(find_nvrtc({.driver_major = 12}).filename(), "libnvrtc.so.12");

  const ScopedVariable named("ATTNJIT_NVRTC", (scratch / "13").c_str());
  EXPECT_EQ(find_nvrtc({.driver_major = 12}).filename(), "libnvrtc.so.13");
  EXPECT_TRUE(fails_with(no_compiler, "cannot be loaded", [] { Nvrtc(find_nvrtc({}), "sm_80").compile("k", ""); }));
  const ScopedVariable wrong("ATTNJIT_NVRTC", scratch.path().c_str());
  EXPECT_TRUE(fails_with(no_compiler, "ATTNJIT_NVRTC is", [] { find_nvrtc({}); }));
}

}  // namespace
}  // namespace attnjit::test
