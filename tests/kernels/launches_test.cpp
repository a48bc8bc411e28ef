// Calls as an engine makes them: layer after layer, queued deep, from other threads, and in CUDA graphs.
#include <chrono>
#include <deque>
#include <future>

#include "kernels/check.h"
#include "runtime/driver.h"
#include "support/graph.h"

namespace attnjit::test {
namespace {

using detail::check;
using detail::driver;

// Holds a stream back until it is destroyed, or for two seconds if a full queue blocks the host first.
class Stall {
 public:
  explicit Stall(CUstream stream) {
    const auto wait = [](void* argument) {
      const std::unique_ptr<std::future<void>> released(static_cast<std::future<void>*>(argument));
      released->wait_for(std::chrono::seconds(2));
    };
    check(driver().cuLaunchHostFunc(stream, wait, new std::future<void>(release_.get_future())), "stalling a stream");
  }

 private:
  std::promise<void> release_;
};

// Each layer's queries are the output of the one before, so a kernel that starts too early reads NaN.
DEVICE_TEST(Launches, OneScheduleServesLayersThatFeedEachOther) {
  const Problem problem = generate(spec_with(), mixed_batch(rig));
  const Dispatch attention = rig.load(problem.spec);
  const auto turn = rig.exclusive();
  const auto last_layer = [&](bool synchronize) {
    DeviceProblem placed(rig.device, problem);
    placed.capacity.splits = 3;
    const int layers = rig.on_gpu ? 8 : 2;
    std::vector<Tensor> hidden(layers + 1, placed.args.q);
    for (int i = 1; i <= layers; ++i) hidden[i].data = placed.memory.allocate_poisoned(2 * hidden[i].elements());
    const Schedule step = attention.schedule(placed.batch, placed.capacity, placed.workspace(attention));
    for (int i = 0; i < layers; ++i) {
      placed.args.q = hidden[i];
      placed.args.out = hidden[i + 1];
      attention.run(step, placed.args);
      if (synchronize) rig.device->synchronize(nullptr);
    }
    Problem last = problem;
    last.args.q = placed.memory.download(placed.args.q, last.memory);
    Result result = placed.result();
    EXPECT_TRUE(matches(last, result, expected_of(rig, last, placed)));
    return result;
  };
  EXPECT_TRUE(identical(last_layer(false), last_layer(true)));
}

DEVICE_TEST(Launches, QueuedStepsShareOneWorkspace) {
  const Dispatch attention = rig.load(spec_with());
  std::vector<Problem> problems;
  for (int i = 0; i < (rig.large() ? 100 : 8); ++i) {
    const Requests requests = {{i % 3, 1 + i * 97 % 600}, {i * 7 % 24, 30 + i}, {i % 2, i % 5}};
    problems.push_back(generate(attention.spec(), requests, {.seed = static_cast<std::uint64_t>(i)}));
  }
  std::vector<Result> results;
  {
    const auto turn = rig.exclusive();
    std::deque<DeviceProblem> steps;
    for (const Problem& problem : problems) steps.emplace_back(rig.device, problem);
    const Capacity capacity = steps[0].capacity = {.requests = 3, .query_tokens = 32};
    const Workspace workspace = steps[0].workspace(attention);
    const std::shared_ptr<CUstream_st> stream = rig.on_gpu ? make_stream() : nullptr;
    std::optional<Stall> stall;
    if (rig.on_gpu) stall.emplace(stream.get());
    for (const DeviceProblem& step : steps) {
      attention.run(attention.schedule(step.batch, capacity, workspace, stream.get()), step.args, stream.get());
    }
    stall.reset();
    for (const DeviceProblem& step : steps) results.push_back(step.result(stream.get()));
  }
  for (std::size_t i = 0; i < problems.size(); ++i) {
    EXPECT_TRUE(matches(problems[i], results[i], reference::attend(problems[i]))) << "step " << i;
  }
}

// As the layers of a model with and without RoPE do. The batch is that of the cache write, positions and all.
DEVICE_TEST(Launches, LayersThatDifferInTheCacheWriteShareASchedule) {
  const Problem problem = generate(spec_with(), {{1, 300}, {40, 40}});
  const Dispatch plain = rig.load(problem.spec);
  const Dispatch rotated =
      rig.load(spec_with(R"("position_encoding": {"type": "rope", "apply": "on_write"}, "append": {"qk_norm": true})"));
  const auto turn = rig.exclusive();
  DeviceProblem placed(rig.device, problem);
  placed.batch.q_positions = {placed.memory.allocate_poisoned(41 * sizeof(int)), DType::int32, {41}};
  plain.run(rotated.schedule(placed.batch, placed.capacity, placed.workspace(rotated)), placed.args);
  EXPECT_TRUE(matches(problem, placed.result(), reference::attend(problem)));
}

DEVICE_TEST(Launches, DependentLaunchesCanBeSwitchedOff) {
  PlannerOptions options = planner_options();
  options.device = rig.device;
  options.dependent_launch = false;
  const Planner planner(options);
  const Problem problem = generate(spec_with(), mixed_batch(rig));
  DeviceProblem placed(rig.device, problem);
  const Result result = run(rig, planner.load(planner.plan(problem.spec, Operation::attention, rig.arch)), placed);
  EXPECT_TRUE(matches(problem, result, expected_of(rig, problem, placed)));
}

DEVICE_TEST(Launches, AThreadWithNoContextMayCall) {
  const Problem problem = generate(spec_with(), {{1, 300}, {40, 40}});
  const Dispatch attention = rig.load(problem.spec);
  DeviceProblem placed(rig.device, problem);
  const Result result = std::async(std::launch::async, [&] { return run(rig, attention, placed); }).get();
  EXPECT_TRUE(matches(problem, result, reference::attend(problem)));
}

// The handle's first calls are captured, while the batch is one request of one key and the scale is another.
DEVICE_TEST(Launches, OneGraphServesEveryBatch) {
  if (!rig.on_gpu) GTEST_SKIP() << "it needs a GPU";
  const Requests requests = {{1, rig.large() ? 100000 : 3000}, {150, 150}, {1, 1}, {3, 700}, {1, 77}};
  const Problem problem =
      generate(spec_with(R"("kv_dtype": "fp8_e4m3")"), requests, {.padding_rows = 3, .dead_requests = 3});
  const reference::Expected expected = reference::attend(problem);
  const Dispatch attention = rig.load(problem.spec);
  const auto turn = rig.exclusive();
  DeviceProblem placed(rig.device, problem);
  const Workspace workspace = placed.workspace(attention);
  const auto set_first = [&](const Tensor& tensor, const void* word) {
    rig.device->upload(tensor.data, word, 4, nullptr);
    rig.device->synchronize(nullptr);
  };
  const int one = 1;
  const float three = 3;
  set_first(placed.batch.live_requests, &one);
  set_first(placed.batch.kv_lens, &one);
  set_first(placed.args.k_scale, &three);

  const auto stream = make_stream();
  const auto graph = capture(stream.get(), [&] {
    const Schedule step = attention.schedule(placed.batch, placed.capacity, workspace, stream.get());
    for (int layer = 0; layer < 2; ++layer) attention.run(step, placed.args, stream.get());
  });
  const auto replay = [&] {
    placed.poison_outputs();
    check(driver().cuGraphLaunch(graph.get(), stream.get()), "launching a graph");
    return placed.result(stream.get());
  };
  replay();
  set_first(placed.batch.live_requests, problem.batch.live_requests.data);
  set_first(placed.batch.kv_lens, problem.batch.kv_lens.data);
  set_first(placed.args.k_scale, problem.args.k_scale.data);
  for (int i = 0; i < 2; ++i) EXPECT_TRUE(matches(problem, replay(), expected));
}

}  // namespace
}  // namespace attnjit::test
