// Each C call must launch what its C++ twin launches, with the same tensors in the same places.
#include <cstring>

#include "c/dispatch_args.h"
#include "c/harness.h"
#include "c/heap.h"
#include "runtime/device.h"

namespace attnjit::c_test {
namespace {

using enum DType;

/// The low half of every tensor's address, which tells it from the rest of a kernel's argument, padding included.
constexpr std::uint32_t address_mark = 0x5eed0000;

/// Compiles and runs nothing, and notes each launch without allocating.
class Recorder final : public detail::Device {
 public:
  Recorder() { log.reserve(1 << 20); }

  const detail::DeviceInfo& info() const override { return info_; }
  std::shared_ptr<const detail::Compiler> compiler() const override {
    return takes_cubins ? nullptr : std::make_shared<NoCompiler>();
  }
  std::unique_ptr<detail::Function> load(const detail::LaunchRecord& record, const std::string&) override {
    return std::make_unique<NotedFunction>(record.name, log);
  }
  void encode_tensor_map(void*, const detail::TensorMapShape&) const override {}
  void* allocate(std::size_t) override { return this; }
  void release(void*) noexcept override {}
  void upload(void*, const void*, std::size_t, Stream) override {}
  void download(void* to, const void*, std::size_t bytes, Stream) override { std::memset(to, 0, bytes); }
  void copy(void*, const void*, std::size_t, Stream) override {}
  void fill(void*, std::uint8_t, std::size_t, Stream) override {}
  void synchronize(Stream) override {}

  std::string log;
  bool takes_cubins = false;

 private:
  struct NoCompiler final : detail::Compiler {
    std::string identity() const override { return "none"; }
    detail::Binary compile(const std::string& name, const std::string&) const override { return {name, ""}; }
  };

  struct NotedFunction final : detail::Function {
    NotedFunction(std::string kernel, std::string& notes) : name(std::move(kernel)), log(notes) {}
    void launch(const detail::Launch& launch) const override {
      const std::array<std::intptr_t, 3> how{launch.blocks, static_cast<int>(launch.order),
                                             reinterpret_cast<std::intptr_t>(launch.stream)};
      log.append(name).append(reinterpret_cast<const char*>(how.data()), sizeof how);
      const std::string_view params(static_cast<const char*>(launch.params), launch.params_bytes);
      for (std::size_t at = 0; at < params.size(); at += sizeof(void*)) {
        const bool is_tensor = std::memcmp(&params[at], &address_mark, sizeof address_mark) == 0;
        log.append(is_tensor ? params.substr(at, sizeof(void*)) : "-");
      }
    }

    std::string name;
    std::string& log;
  };

  detail::DeviceInfo info_{"a recorder", 90, 132, 227 << 10};
};

class Launches : public testing::Test {
 protected:
  /// At an address of its own, which nothing reads.
  Tensor unreal(DType dtype, std::initializer_list<std::int64_t> shape) {
    return {reinterpret_cast<void*>(++tensors << 32 | address_mark), dtype, shape};
  }

  void use(const char* spec, attnjit_operation operation) {
    dispatch.emplace(load(planner, spec, operation));
    c_dispatch = *dispatch;
    EXPECT_EQ(get<attnjit_operation>(attnjit_dispatch_operation, c_dispatch), operation);
    EXPECT_EQ(get_text(attnjit_dispatch_spec, c_dispatch), Spec::from_json(spec).to_json());
  }
  const Dispatch& cpp() const { return c_dispatch->value; }

  std::string log_of(const std::function<void()>& calls) const {
    recorder->log.clear();
    calls();
    return recorder->log;
  }

  testing::AssertionResult same(const std::function<void()>& in_c, const std::function<void()>& in_cpp) const {
    const std::string expected = log_of(in_cpp);
    return testing::AssertionResult(!expected.empty() && log_of(in_c) == expected);
  }

  /// For the calls that take a batch and a struct of tensors.
  template <class C, class Cpp>
  void expect_same(attnjit_status (*in_c)(const attnjit_dispatch*, const attnjit_batch*, const C*, attnjit_stream),
                   void (Dispatch::*in_cpp)(const Batch&, const Cpp&, Stream) const, const Cpp& args, const C& c_args) {
    EXPECT_TRUE(same([&] { call(in_c, c_dispatch, &c_batch, &c_args, nullptr); },
                     [&] { (cpp().*in_cpp)(batch, args, nullptr); }));
    EXPECT_TRUE(
        same([&] { in_c(c_dispatch, &c_batch, &c_args, stream); }, [&] { (cpp().*in_cpp)(batch, args, stream); }));
  }

  AttentionArgs layer() {
    return {.q = unreal(bf16, {300, 6, 64}).slice(1, 0, 4),
            .k = unreal(bf16, {9, 16, 1, 64}),
            .v = unreal(bf16, {9, 16, 1, 64}),
            .out = unreal(bf16, {300, 4, 64}),
            .lse = unreal(f32, {4, 300}).transpose(0, 1)};
  }

  AppendArgs write() {
    return {.qkv = unreal(bf16, {300, 6, 64}),
            .k_cache = unreal(bf16, {9, 16, 1, 64}),
            .v_cache = unreal(bf16, {9, 16, 1, 64})};
  }

  std::uintptr_t tensors = 0;
  const std::shared_ptr<Recorder> recorder = std::make_shared<Recorder>();
  const attnjit_device device{recorder};
  const CPlanner planner = make_planner({.cache_dir = "", .device = &device});
  std::optional<CDispatch> dispatch;
  const attnjit_dispatch* c_dispatch = nullptr;

  void* const stream = &tensors;
  const Batch batch{.q_indptr = unreal(int32, {3}), .page_table = unreal(int32, {2, 8}), .kv_lens = unreal(int32, {2})};
  const attnjit_batch c_batch = twin_of<attnjit_batch>(batch);
  Capacity capacity{.requests = 2, .query_tokens = 300};
  attnjit_capacity c_capacity{.struct_size = sizeof c_capacity, .requests = 2, .query_tokens = 300};
  const Workspace workspace{unreal(uint8, {1}).data, 1 << 30};
  const CSchedule step = get<CSchedule>(attnjit_schedule_create);
};

TEST_F(Launches, ScheduleAndRun) {
  use(small_spec, ATTNJIT_OPERATION_ATTENTION);
  const AttentionArgs args = layer();
  auto c_args = twin_of<attnjit_attention_args>(args);
  const auto in_cpp = [&] { cpp().run(cpp().schedule(batch, capacity, workspace, stream), args, stream); };
  const auto in_c = [&] {
    attnjit_dispatch_schedule(c_dispatch, &c_batch, &c_capacity, workspace.data, workspace.bytes, stream, step);
    attnjit_dispatch_run(c_dispatch, step, &c_args, stream);
  };
  EXPECT_TRUE(same(in_c, in_cpp));
  EXPECT_TRUE(c::read_attention_args(&c_args).zero_padding);
  c_args.no_zero_padding = 1;
  EXPECT_FALSE(c::read_attention_args(&c_args).zero_padding);

  c_capacity = {sizeof c_capacity, 2, 300, 200, 100, 3, 500};
  capacity = {2, 300, 200, 100, 3, 500};
  EXPECT_EQ(get<std::size_t>(attnjit_dispatch_workspace_bytes, c_dispatch, &c_capacity),
            cpp().workspace_bytes(capacity));
  EXPECT_TRUE(same(in_c, in_cpp));
  const Capacity& kept = step.raw->value->capacity();
  EXPECT_EQ(std::tie(kept.max_q_len, kept.max_sms, kept.splits, kept.prefill_keys), std::tuple(200, 100, 3, 500));
}

TEST_F(Launches, AScheduleThatFailsLeavesTheStepEmpty) {
  use(small_spec, ATTNJIT_OPERATION_ATTENTION);
  const auto args = twin_of<attnjit_attention_args>(layer());
  EXPECT_TRUE(refused(attnjit_dispatch_run(c_dispatch, step, &args, nullptr), "step is empty"));
  call(attnjit_dispatch_schedule, c_dispatch, &c_batch, &c_capacity, workspace.data, workspace.bytes, nullptr, step);
  call(attnjit_dispatch_run, c_dispatch, step, &args, nullptr);
  EXPECT_TRUE(refused(attnjit_dispatch_schedule(c_dispatch, &c_batch, &c_capacity, workspace.data, 8, nullptr, step),
                      "workspace has 8 bytes"));
  EXPECT_TRUE(refused(attnjit_dispatch_run(c_dispatch, step, &args, nullptr), "step is empty"));
}

TEST_F(Launches, TheCallsOfAStepDoNotAllocate) {
  const CDispatch append = load(planner, small_spec, ATTNJIT_OPERATION_APPEND);
  use(small_spec, ATTNJIT_OPERATION_ATTENTION);
  const auto args = twin_of<attnjit_attention_args>(layer());
  const auto written = twin_of<attnjit_append_args>(write());
  heap() = {};
  const std::array statuses{
      attnjit_dispatch_schedule(c_dispatch, &c_batch, &c_capacity, workspace.data, workspace.bytes, stream, step),
      attnjit_dispatch_append(append, &c_batch, &written, stream),
      attnjit_dispatch_run(c_dispatch, step, &args, stream)};
  EXPECT_EQ(Heap(heap()).allocations, 0);
  for (const attnjit_status status : statuses) EXPECT_TRUE(ok(status));
}

TEST_F(Launches, SurveyResumeAndHooks) {
  use(R"({"heads": 4, "kv_heads": 1, "head_dim": 64, "page_size": 16, "mask_mod": "kv_pos >= first[request] + skip",
          "tensors": {"first": "int32"}, "scalars": {"skip": "int32"}})",
      ATTNJIT_OPERATION_ATTENTION);
  AttentionArgs args = layer();
  args.tensors = {{"first", unreal(int32, {2})}};
  args.scalars = {{"skip", 5}};
  attnjit_named_tensor first{"first", c::to_c(args.tensors[0].tensor)};
  attnjit_named_scalar skip{"skip", 5};
  const attnjit_mask_args mask{
      .struct_size = sizeof mask, .tensors = &first, .scalars = &skip, .tensor_count = 1, .scalar_count = 1};
  auto c_args = twin_of<attnjit_attention_args>(args);
  std::tie(c_args.tensors, c_args.scalars, c_args.tensor_count, c_args.scalar_count) = std::tuple(&first, &skip, 1, 1);

  const auto surveyed = get<CSchedule>(attnjit_schedule_create);
  call(attnjit_dispatch_resume, c_dispatch, &c_batch, &c_capacity, workspace.data, workspace.bytes, 0, step);
  call(attnjit_dispatch_survey, c_dispatch, step, &mask, nullptr, surveyed);
  EXPECT_TRUE(!step.raw->value->surveyed() && surveyed.raw->value->surveyed());
  const auto run = [&] { return attnjit_dispatch_run(c_dispatch, step, &c_args, stream); };
  const auto in_c = [&] {
    attnjit_dispatch_survey(c_dispatch, step, &mask, stream, step);
    run();
  };
  EXPECT_TRUE(same(in_c, [&] {
    const MaskArgs inputs{.tensors = args.tensors, .scalars = args.scalars};
    cpp().run(cpp().survey(cpp().resume(batch, capacity, workspace), inputs, stream), args, stream);
  }));
  call(attnjit_dispatch_resume, c_dispatch, &c_batch, &c_capacity, workspace.data, workspace.bytes, 1, step);
  EXPECT_TRUE(same(run, [&] { cpp().run(cpp().resume(batch, capacity, workspace, true), args, stream); }));
  EXPECT_EQ(c::read_attention_args(&c_args).scalars.at(0).value, 5);

  skip.name = nullptr;
  EXPECT_TRUE(refused(run(), "scalars[0]: name is null"));
  first.tensor.rank = 9;
  EXPECT_TRUE(refused(run(), "tensors[0]: rank is 9"));
  c_args.tensor_count = 9;
  EXPECT_TRUE(refused(run(), "tensors has a count of 9; accepted: 0 to 8"));
}

TEST_F(Launches, Check) {
  use(small_spec, ATTNJIT_OPERATION_CHECK);
  const AttentionArgs args = layer();
  expect_same(attnjit_dispatch_check, &Dispatch::check, args, twin_of<attnjit_attention_args>(args));
}

TEST_F(Launches, Append) {
  use(small_spec, ATTNJIT_OPERATION_APPEND);
  const AppendArgs args = write();
  expect_same(attnjit_dispatch_append, &Dispatch::append, args, twin_of<attnjit_append_args>(args));
  const attnjit_select_args other{.struct_size = sizeof other};
  EXPECT_TRUE(refused(attnjit_dispatch_select(c_dispatch, &c_batch, &other, nullptr), "planned for operation append"));
}

TEST_F(Launches, Mla) {
  use(latent_spec, ATTNJIT_OPERATION_MLA_APPEND);
  const MlaAppendArgs append{
      .latent = unreal(bf16, {7, 512}), .k_rope = unreal(bf16, {7, 64}), .cache = unreal(bf16, {9, 16, 1, 576})};
  expect_same(attnjit_dispatch_mla_append, &Dispatch::mla_append, append, twin_of<attnjit_mla_append_args>(append));

  use(latent_spec, ATTNJIT_OPERATION_MLA_GATHER);
  const MlaGatherArgs gather{.cache = append.cache, .out = unreal(bf16, {7, 576}), .offsets = unreal(int64, {3})};
  expect_same(attnjit_dispatch_mla_gather, &Dispatch::mla_gather, gather, twin_of<attnjit_mla_gather_args>(gather));

  use(R"({"heads": 4, "head_dim": 192, "v_head_dim": 128, "page_size": 16})", ATTNJIT_OPERATION_MLA_EXPAND);
  const auto tokens = [&](int count) -> MlaTokens {
    return {unreal(bf16, {count, 4, 128}), unreal(bf16, {count, 64}), unreal(bf16, {count, 4, 128}),
            unreal(int32, {3})};
  };
  const MlaExpandArgs expand{tokens(7), tokens(5), unreal(bf16, {9, 16, 4, 192}), unreal(bf16, {9, 16, 4, 128})};
  auto c_expand = twin_of<attnjit_mla_expand_args>(expand);
  c_expand.cached = twin_of<attnjit_mla_tokens>(expand.cached);
  c_expand.fresh = twin_of<attnjit_mla_tokens>(expand.fresh);
  expect_same(attnjit_dispatch_mla_expand, &Dispatch::mla_expand, expand, c_expand);
}

TEST_F(Launches, Select) {
  use(R"({"heads": 4, "head_dim": 64, "page_size": 16, "select": {"count": 32}, "indexer": {"heads": 16}})",
      ATTNJIT_OPERATION_SELECT);
  const auto bytes = get<std::size_t>(attnjit_dispatch_select_workspace_bytes, c_dispatch, 7, 128);
  EXPECT_EQ(bytes, cpp().select_workspace_bytes(7, 128));
  const SelectArgs args{.q = unreal(bf16, {7, 16, 128}),
                        .k = unreal(bf16, {9, 16, 1, 128}),
                        .selected = unreal(int32, {7, 1, 32}),
                        .workspace = unreal(uint8, {static_cast<std::int64_t>(bytes)})};
  expect_same(attnjit_dispatch_select, &Dispatch::select, args, twin_of<attnjit_select_args>(args));
}

TEST_F(Launches, Merge) {
  use(small_spec, ATTNJIT_OPERATION_MERGE);
  const auto partial = [&] { return Partial{unreal(bf16, {7, 4, 64}), unreal(f32, {7, 4})}; };
  const MergeArgs args{.parts = {partial(), partial()}, .out = partial().out, .lse = partial().lse};
  std::array parts{twin_of<attnjit_partial>(args.parts[0]), twin_of<attnjit_partial>(args.parts[1])};
  auto c_args = twin_of<attnjit_merge_args>(args);
  c_args.parts = parts.data();
  c_args.part_count = 2;
  call(attnjit_dispatch_merge, c_dispatch, &c_args, nullptr);
  const auto merge = [&] { return attnjit_dispatch_merge(c_dispatch, &c_args, stream); };
  EXPECT_TRUE(same(merge, [&] { cpp().merge(args, stream); }));

  std::swap(parts[0], parts[1]);
  EXPECT_FALSE(same(merge, [&] { cpp().merge(args, stream); }));
  parts[1].lse.rank = 8;
  EXPECT_TRUE(refused(merge(), "parts[1]: lse: rank is 8"));
  c_args.part_count = ATTNJIT_MAX_PARTS + 1;
  EXPECT_TRUE(refused(merge(), "a count of 17"));
}

TEST_F(Launches, DependentLaunchHasASwitch) {
  const auto args = twin_of<attnjit_append_args>(write());
  const auto log_with = [&](attnjit_switch state) {
    const CPlanner switched = make_planner({.cache_dir = "", .device = &device, .dependent_launch = state});
    const CDispatch append = load(switched, small_spec, ATTNJIT_OPERATION_APPEND);
    return log_of([&] { attnjit_dispatch_append(append, &c_batch, &args, nullptr); });
  };
  EXPECT_TRUE(log_with(ATTNJIT_SWITCH_ON) == log_with(ATTNJIT_SWITCH_DEFAULT));
  EXPECT_TRUE(log_with(ATTNJIT_SWITCH_ON) != log_with(ATTNJIT_SWITCH_OFF));
}

TEST_F(Launches, ABundleStandsInForTheCompiler) {
  recorder->takes_cubins = true;
  const CPlan plan = make_plan(planner, small_spec, ATTNJIT_OPERATION_MERGE);
  attnjit_planner_options options{.no_compile = 1, .cache_dir = "", .device = &device};
  CDispatch merge;
  EXPECT_EQ(attnjit_planner_load(make_planner(options), plan, &merge.raw), ATTNJIT_ERROR_NO_COMPILER);

  const CPlanner bundled = [&] {
    const auto bundle = get<CBundle>(attnjit_planner_bundle, make_planner(), &plan.raw, 1, 0);
    options.bundles = &bundle.raw;
    options.bundle_count = 1;
    return make_planner(options);
  }();
  EXPECT_TRUE(ok(attnjit_planner_load(bundled, plan, &merge.raw)));
}

}  // namespace
}  // namespace attnjit::c_test
