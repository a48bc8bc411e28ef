// Real kernels through the C interface, on the GPU or in the emulator.
#include <bit>

#include "c/harness.h"
#include "reference/attend.h"
#include "reference/generate.h"
#include "reference/runner.h"
#include "support/graph.h"
#include "support/rig.h"

namespace attnjit::c_test {
namespace {

/// On a GPU the step is captured, and its structs and schedule are gone before the graph is launched.
void expect_right_step(const test::Rig& rig) {
  const attnjit_device device{rig.device};
  const CDispatch attention = load(make_planner({.device = &device}), small_spec, ATTNJIT_OPERATION_ATTENTION);
  const reference::Problem problem = reference::generate(Spec::from_json(small_spec), {{70, 90}, {1, 200}});
  const auto turn = rig.exclusive();
  reference::DeviceProblem placed(rig.device, problem);
  const Workspace workspace = placed.workspace(attention.raw->value);

  const auto queue_step = [&](attnjit_stream stream) {
    const auto batch = twin_of<attnjit_batch>(placed.batch);
    const auto args = twin_of<attnjit_attention_args>(placed.args);
    const attnjit_capacity capacity{sizeof capacity, placed.capacity.requests, placed.capacity.query_tokens,
                                    placed.capacity.max_q_len.value_or(0)};
    const auto step = get<CSchedule>(attnjit_schedule_create);
    EXPECT_TRUE(
        ok(attnjit_dispatch_schedule(attention, &batch, &capacity, workspace.data, workspace.bytes, stream, step)));
    EXPECT_TRUE(ok(attnjit_dispatch_run(attention, step, &args, stream)));
  };
  if (rig.on_gpu) {
    const auto stream = test::make_stream();
    const auto graph = test::capture(stream.get(), [&] { queue_step(stream.get()); });
    detail::check(detail::driver().cuGraphLaunch(graph.get(), stream.get()), "launching a graph");
    rig.device->synchronize(stream.get());
  } else {
    queue_step(nullptr);
  }
  const reference::Tolerance tolerance = reference::row_tolerance(problem.spec);
  EXPECT_EQ(reference::compare(problem, placed.result(), reference::attend(problem), tolerance).fault, "");
}

const bool step_added = test::add_device_test("Step", "MatchesTheReference", expect_right_step, test::Families::hopper);

TEST(Checks, FindTwoTokensInOneSlot) {
  const attnjit_emulator_options options{.struct_size = sizeof options};
  const auto emulator = get<CEmulator>(attnjit_emulator_create, &options);
  const CPlanner planner = make_planner({.device = get<const attnjit_device*>(attnjit_emulator_device, emulator)});
  const auto tensor = [&](DType dtype, std::initializer_list<std::int64_t> shape) {
    return c::to_c({get<void*>(attnjit_emulator_allocate, emulator, 1 << 16), dtype, shape});
  };
  const attnjit_batch batch{.struct_size = sizeof batch};
  const attnjit_tensor slots = tensor(DType::int32, {2});
  const attnjit_append_args plain{.struct_size = sizeof plain,
                                  .qkv = tensor(DType::bf16, {2, 6, 64}),
                                  .k_cache = tensor(DType::bf16, {1, 16, 1, 64}),
                                  .v_cache = tensor(DType::bf16, {1, 16, 1, 64}),
                                  .slots = slots};
  const attnjit_mla_append_args latent{.struct_size = sizeof latent,
                                       .latent = tensor(DType::bf16, {2, 512}),
                                       .k_rope = tensor(DType::bf16, {2, 64}),
                                       .cache = tensor(DType::bf16, {1, 16, 1, 576}),
                                       .slots = slots};
  const CDispatch append = load(planner, small_spec, ATTNJIT_OPERATION_APPEND);
  const CDispatch mla_append = load(planner, latent_spec, ATTNJIT_OPERATION_MLA_APPEND);

  int* slot = static_cast<int*>(slots.data);
  slot[0] = 3;
  slot[1] = 4;
  call(attnjit_dispatch_check_append, append, &batch, &plain, nullptr);
  call(attnjit_dispatch_check_mla_append, mla_append, &batch, &latent, nullptr);
  slot[1] = 3;
  EXPECT_TRUE(refused(attnjit_dispatch_check_append(append, &batch, &plain, nullptr), "slot"));
  EXPECT_TRUE(refused(attnjit_dispatch_check_mla_append(mla_append, &batch, &latent, nullptr), "slot"));
}

TEST(Emulator, PosesAsTheGpuThatItIsTold) {
  attnjit_emulator_options options{.struct_size = sizeof options};
  const auto info = [&] {
    const auto emulator = get<CEmulator>(attnjit_emulator_create, &options);
    const detail::DeviceInfo& gpu = get<const attnjit_device*>(attnjit_emulator_device, emulator)->value->info();
    return std::pair(gpu.compute_capability, gpu.sms);
  };
  EXPECT_EQ(info(), std::pair(90, 4));
  options.arch = ATTNJIT_ARCH_SM_86;
  options.sms = 7;
  EXPECT_EQ(info(), std::pair(86, 7));

  CEmulator emulator;
  options.sms = -1;
  EXPECT_TRUE(refused(attnjit_emulator_create(&options, &emulator.raw), "attnjit_emulator_create: sms is -1"));
  options.arch = std::bit_cast<attnjit_arch>(12);
  EXPECT_TRUE(refused(attnjit_emulator_create(&options, &emulator.raw), "options.arch is 12"));
}

TEST(Emulator, KernelsUseOnlyItsMemoryAndWhatIsLent) {
  const attnjit_emulator_options options{.struct_size = sizeof options};
  const auto emulator = get<CEmulator>(attnjit_emulator_create, &options);
  const CPlanner planner = make_planner({.device = get<const attnjit_device*>(attnjit_emulator_device, emulator)});
  const CDispatch merger = load(planner, small_spec, ATTNJIT_OPERATION_MERGE);

  struct alignas(16) {
    std::uint16_t out[4][64];
    float lse[4];
  } own{};
  own.out[3][63] = 0x3f80;
  auto* merged = static_cast<std::uint16_t*>(get<void*>(attnjit_emulator_allocate, emulator, sizeof own.out));
  EXPECT_EQ(merged[255], 0xffff);
  const attnjit_partial part{c::to_c({own.out, DType::bf16, {1, 4, 64}}), c::to_c({own.lse, DType::f32, {1, 4}})};
  const attnjit_merge_args args{
      .struct_size = sizeof args, .parts = &part, .part_count = 1, .out = c::to_c({merged, DType::bf16, {1, 4, 64}})};
  const auto merge = [&] { return attnjit_dispatch_merge(merger, &args, nullptr); };
  {
    const auto loan = get<CLoan>(attnjit_emulator_lend, emulator, &own, sizeof own);
    EXPECT_TRUE(ok(merge()));
    EXPECT_EQ(merged[255], 0x3f80);
  }
  EXPECT_TRUE(refused(merge(), "in no allocation", ATTNJIT_ERROR_DEVICE_FAILED));

  const auto loan = get<CLoan>(attnjit_emulator_lend, emulator, &own, sizeof own);
  call(attnjit_emulator_release, emulator, nullptr);
  EXPECT_TRUE(ok(attnjit_emulator_release(emulator, merged)));
  EXPECT_TRUE(refused(merge(), "in no allocation", ATTNJIT_ERROR_DEVICE_FAILED));
}

}  // namespace
}  // namespace attnjit::c_test
