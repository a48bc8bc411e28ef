#include "reference/spec_hooks.h"

#include <cmath>
#include <mutex>
#include <utility>

#include "codegen/hooks.h"
#include "codegen/render.h"
#include "plan/facts.h"
#include "reference/runner.h"
#include "reference/tool_kernel.h"
#include "runtime/mask_args.h"
#include "spec/traits.h"
#include "support/formatted.h"

namespace attnjit::reference {
namespace {

using detail::HookInputs;

ATTNJIT_KERNEL_PARAMS(HookPair, int kv_pos; float score;);
ATTNJIT_KERNEL_PARAMS(HookParams, HookInputs inputs; HookPair * pairs;
                      int count, request, head, q_pos, q_index, q_len, kv_len;);

constexpr const char* hook_kernel = R"(
extern "C" __global__ void run_hooks(const __grid_constant__ HookParams p) {
  const Request request{p.request, 0, p.q_len, p.kv_len};
  const HookCall call{p.inputs, request, p.q_index, true};
  for (int n = threadIdx.x; n < p.count; n += blockDim.x) {
    HookPair& pair = p.pairs[n];
    bool visible = true;
    if constexpr (MASK_MOD) visible = mask_mod(call, pair.score, p.request, p.head, p.q_pos, pair.kv_pos);
    if constexpr (SCORE_MOD) {
      if (visible) pair.score = score_mod(call, pair.score, p.request, p.head, p.q_pos, pair.kv_pos);
    }
    if (!visible) pair.score = -INFINITE;
  }
}
)";

std::string hook_source(const Spec& spec) {
  const std::string entry =
      formatted("// Both hooks, on the keys of one row.\n#include \"attention/hooks.cuh\"\n{}{}{}", HookPair_source,
                HookParams_source, hook_kernel);
  detail::Recipe recipe{.launch = {.name = "run_hooks"},
                        .purpose = "runs the spec's hooks for the reference",
                        .entry = "run_hooks.cu",
                        .facts = detail::layout_facts(spec),
                        .generated = {detail::hooks(spec), {"run_hooks.cu", entry}}};
  detail::extend(recipe.facts, detail::score_facts(spec));
  return detail::render(recipe, spec, Arch::sm_80);
}

class HookRunner {
 public:
  HookRunner(const Problem& problem, std::shared_ptr<detail::Device> device,
             const std::optional<std::filesystem::path>& cache_dir)
      : changes_scores_(!problem.spec.score_mod.empty()), memory_(std::move(device)) {
    const int threads = memory_.device().compiler() ? 1 : 256;  // The emulator's threads take turns.
    kernel_ = load_tool_kernel(memory_.device(), "run_hooks", threads, hook_source(problem.spec), cache_dir);

    int most_keys = 1;
    for (const Request& request : live_requests(problem)) most_keys = std::max(most_keys, request.kv_len);
    pairs_ = static_cast<HookPair*>(memory_.allocate(most_keys * sizeof(HookPair)));

    HostMemory dense;
    AttentionArgs placed{.q = Tensor(pairs_, DType::f32, {1}), .scalars = problem.args.scalars};
    for (const auto& [name, tensor] : problem.args.tensors) {
      placed.tensors.push_back({name, memory_.upload(dense, dense.dense_copy(tensor))});
    }
    inputs_ = detail::hook_inputs(problem.spec, placed);
  }

  void apply(const Site& row, std::span<const int> keys, std::span<double> logits) {
    std::vector<HookPair> pairs;
    for (std::size_t n = 0; n < keys.size(); ++n) {
      if (logits[n] != -INFINITY) pairs.push_back({keys[n], static_cast<float>(logits[n])});
    }
    if (pairs.empty()) return;
    run(row, pairs);
    auto next = pairs.begin();
    for (double& logit : logits) {
      if (logit == -INFINITY) continue;
      const float score = (next++)->score;
      if (changes_scores_ || score == -INFINITY) logit = score;
    }
  }

 private:
  void run(const Site& row, std::span<HookPair> pairs) {
    const std::lock_guard lock(mutex_);
    memory_.device().upload(pairs_, pairs.data(), pairs.size_bytes(), nullptr);
    launch(*kernel_, 1,
           HookParams{inputs_, pairs_, static_cast<int>(pairs.size()), row.request, row.head, row.q_pos, row.q_index,
                      row.q_len, row.kv_len});
    memory_.device().download(pairs.data(), pairs_, pairs.size_bytes(), nullptr);
  }

  bool changes_scores_;
  DeviceMemory memory_;
  std::unique_ptr<detail::Function> kernel_;
  HookInputs inputs_{};
  HookPair* pairs_ = nullptr;
  std::mutex mutex_;
};

}  // namespace

Hooks spec_hooks(const Problem& problem, std::shared_ptr<detail::Device> device,
                 const std::optional<std::filesystem::path>& cache_dir) {
  if (!detail::has_hooks(problem.spec)) return {};
  return {.whole_row =
              std::bind_front(&HookRunner::apply, std::make_shared<HookRunner>(problem, std::move(device), cache_dir))};
}

}  // namespace attnjit::reference
