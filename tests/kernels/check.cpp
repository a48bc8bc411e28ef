#include "kernels/check.h"

#include <nlohmann/json.hpp>

#include "attnjit/error.h"
#include "plan/make_plan.h"
#include "reference/naive.h"
#include "support/shared_gpu.h"

namespace attnjit::test {
namespace {

bool suits_the_naive_kernel(const Problem& problem) {
  const Spec& spec = problem.spec;
  double products = 0;
  for (const reference::Request& request : reference::live_requests(spec, problem.batch)) {
    products += 1.0 * request.q_len * request.kv_len * spec.heads * spec.head_dim;
  }
  return products > 1e8 && reference::NaiveAttention::computes(problem);
}

std::string describe(Problem problem) {
  std::string text = "spec: " + nlohmann::ordered_json::parse(problem.spec.to_json()).dump() + "\ntensors:";
  reference::for_each_tensor(problem.batch, problem.args, [&](const std::string& name, const Tensor& tensor) {
    if (tensor) text += " " + name;
  });
  text += "\nq_len/kv_len:";
  for (const reference::Request& request : reference::live_requests(problem)) {
    if (request.index == 24) return text + " ...";
    text += ' ' + std::to_string(request.q_len) + "/" + std::to_string(request.kv_len);
  }
  return text;
}

}  // namespace

Spec spec_with(const std::string& members) {
  auto spec = nlohmann::json::parse(R"({"heads": 8, "kv_heads": 2, "head_dim": 128, "page_size": 16})");
  spec.update(nlohmann::json::parse("{" + members + "}"));
  return Spec::from_json(spec.dump());
}

Requests mixed_batch(const Rig& rig) {
  if (rig.large()) return {{1, 5003}, {700, 700}, {1, 1}, {0, 9}, {261, 1500}, {3, 777}, {17, 2049}, {1, 130}};
  return {{1, 530}, {139, 139}, {1, 1}, {0, 9}, {37, 333}, {3, 77}};
}

Result run(const Rig& rig, const Dispatch& attention, DeviceProblem& placed) {
  const auto turn = rig.exclusive();
  placed.poison_outputs();
  attention.run(attention.schedule(placed.batch, placed.capacity, placed.workspace(attention)), placed.args);
  return placed.result();
}

Result run_once(const Rig& rig, const Problem& problem) {
  DeviceProblem placed(rig.device, problem);
  return run(rig, rig.load(problem.spec), placed);
}

reference::Expected expected_of(const Rig& rig, const Problem& problem, const DeviceProblem& placed,
                                const reference::Hooks& hooks) {
  if (!rig.on_gpu || !suits_the_naive_kernel(problem)) return reference::attend(problem, hooks);
  // Never destroyed, since the driver may have shut down by then.
  static const auto& naive = *new reference::NaiveAttention(open_shared_gpu("the naive kernel"));
  return naive.attend(problem, placed);
}

testing::AssertionResult matches(const Problem& problem, const Result& result, const reference::Expected& expected,
                                 const std::optional<reference::Tolerance>& tolerance) {
  const reference::Verdict verdict =
      compare(problem, result, expected, tolerance.value_or(reference::row_tolerance(problem.spec)));
  if (verdict.ok()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << verdict.fault << "\n" << describe(problem);
}

testing::AssertionResult computes(const Rig& rig, const Dispatch& attention, const Problem& problem,
                                  const reference::Hooks& hooks) {
  try {
    DeviceProblem placed(rig.device, problem);
    const Result result = run(rig, attention, placed);
    return matches(problem, result, expected_of(rig, problem, placed, hooks));
  } catch (const Error& error) {
    return testing::AssertionFailure() << error.what() << "\n" << describe(problem);
  }
}

testing::AssertionResult computes(const Rig& rig, const Problem& problem, const reference::Hooks& hooks) {
  return computes(rig, rig.load(problem.spec), problem, hooks);
}

Dispatch load_eager(const Rig& rig, const Spec& spec) {
  detail::Tuning tuning;
  const std::vector<detail::Recipe> recipes = detail::make_recipes(spec.resolved(), Operation::attention, rig.arch);
  for (const detail::Constant& choice : recipes[0].choices) {
    if (choice.name == "COPY_LEAST_READS" || (choice.name.starts_with("PREFIX_") && choice.name != "PREFIX_LEAST_KEYS"))
      tuning["schedule." + choice.name] = 0;
  }
  return rig.planner.load(detail::make_plan(spec, Operation::attention, rig.arch, tuning));
}

detail::WorkHeader header_of(detail::Device& device, const Schedule& step) {
  detail::WorkHeader header{};
  device.download(&header, step.workspace().data, sizeof header, nullptr);
  return header;
}

detail::WorkHeader scheduled_header(const Rig& rig, const Dispatch& attention, Problem problem) {
  problem.args = {};
  DeviceProblem placed(rig.device, problem);
  const auto turn = rig.exclusive();
  return header_of(*rig.device, attention.schedule(placed.batch, placed.capacity, placed.workspace(attention)));
}

detail::WorkHeader checked_header(const Rig& rig, const Dispatch& attention, const Problem& problem) {
  DeviceProblem placed(rig.device, problem);
  const reference::Expected expected = expected_of(rig, problem, placed);
  const auto turn = rig.exclusive();
  const Schedule step = attention.schedule(placed.batch, placed.capacity, placed.workspace(attention));
  attention.run(step, placed.args);
  EXPECT_TRUE(matches(problem, placed.result(), expected));
  return header_of(*rig.device, step);
}

void change_cache(const Problem& problem, const Tensor& cache, const std::function<double(double)>& change) {
  for (const reference::Request& request : reference::live_requests(problem)) {
    for (const reference::KeyRange range : request.seen_keys()) {
      for (int j = range.begin; j < range.end; ++j) {
        const Tensor key = request.key(cache, j);
        for (int head = 0; head < key.shape[0]; ++head) {
          for (int c = 0; c < key.shape[1]; ++c) reference::set(key, {head, c}, change(reference::get(key, {head, c})));
        }
      }
    }
  }
}

}  // namespace attnjit::test
