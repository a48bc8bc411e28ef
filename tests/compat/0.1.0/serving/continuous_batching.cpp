// Requests queue for two slots, prefill, decode and leave. Each step is one `extend` and one `schedule`, and then one
// `append` and one `run` for each layer.
#include <algorithm>
#include <cmath>
#include <deque>
#include <iostream>
#include <numeric>

#include "machine.h"

using namespace attnjit;

namespace {

constexpr DType f16 = DType::f16;
constexpr int heads = 4;  // They share one KV head.
constexpr int dim = 64;
constexpr int layers = 2;
constexpr int slots = 2;
constexpr int token_size = (heads + 2) * dim;

struct Request {
  RequestId id;
  int prompt;
  int length;        ///< When it leaves.
  Values history{};  ///< For the check: the last layer's Q, K and V of every token so far.
};

/// Causal attention for the request's latest token, on the host.
void attend_on_host(const Values& history, Values& out) {
  for (int head = 0; head < heads; ++head) {
    const double* q = &history[history.size() - token_size] + head * dim;
    Values sums(dim);
    double total = 0;
    for (std::size_t token = 0; token < history.size(); token += token_size) {
      const double* k = &history[token] + heads * dim;
      const double weight = std::exp(std::inner_product(q, q + dim, k, 0.0) / std::sqrt(dim));
      for (int i = 0; i < dim; ++i) sums[i] += weight * k[dim + i];
      total += weight;
    }
    for (const double sum : sums) out.push_back(sum / total);
  }
}

}  // namespace

int run_example(Machine& machine) {
  const Spec spec{.heads = heads, .kv_heads = 1, .head_dim = dim, .dtype = f16, .page_size = 16};
  const Planner planner({.device = machine.device()});
  const Dispatch append = planner.load(planner.plan(spec, Operation::append));
  const Dispatch attention = planner.load(planner.plan(spec));
  const Capacity capacity{.requests = slots, .query_tokens = 64};
  const Workspace workspace = machine.workspace(attention, capacity);

  constexpr int page_count = 6;
  PagedCache pages(spec, {.pages = page_count, .requests = slots, .max_len = 48, .device = machine.device()});
  const Tensor caches = machine.zeros(f16, {layers, 2, page_count, 16, 1, dim});
  const Tensor out = machine.zeros(f16, {capacity.query_tokens, heads, dim});

  std::deque<Request> queue{{1, 20, 23}, {2, 14, 19}, {3, 31, 34}, {4, 3, 5}};
  std::vector<Request> active;
  Values found;
  Values expected;
  while (!queue.empty() || !active.empty()) {
    for (; !queue.empty() && pages.free_requests() > 0; queue.pop_front()) {
      pages.admit(queue.front().id);
      active.push_back(queue.front());
    }
    std::vector<Extension> step;
    int tokens = 0;
    for (const Request& request : active) {
      step.push_back({request.id, pages.length(request.id) == 0 ? request.prompt : 1});
      tokens += step.back().tokens;
    }
    const Batch& batch = pages.extend(step);
    std::cout << tokens << " tokens of " << step.size() << " requests, " << pages.free_pages() << " pages free\n";

    // With `qkv` at a fixed address, these calls could be captured once in a CUDA graph and replayed for every step.
    const Schedule schedule = attention.schedule(batch, capacity, workspace);
    Tensor qkv;
    for (int layer = 0; layer < layers; ++layer) {
      qkv = machine.random(f16, {capacity.query_tokens, heads + 2, dim});  // The model's projection.
      const Tensor k = caches.select(0, layer).select(0, 0);
      const Tensor v = caches.select(0, layer).select(0, 1);
      append.append(batch, {.qkv = qkv, .k_cache = k, .v_cache = v});
      attention.run(schedule, {.q = qkv.slice(1, 0, heads), .k = k, .v = v, .out = out});
    }

    int row = 0;
    for (std::size_t n = 0; n < active.size(); ++n) {
      for (int i = 0; i < step[n].tokens; ++i, ++row) {
        std::ranges::copy(machine.download(qkv.select(0, row)), std::back_inserter(active[n].history));
        std::ranges::copy(machine.download(out.select(0, row)), std::back_inserter(found));
        attend_on_host(active[n].history, expected);
      }
      if (pages.length(active[n].id) == active[n].length) pages.free(active[n].id);
    }
    std::erase_if(active, [&](const Request& request) { return !pages.contains(request.id); });
  }
  return report("every token against full causal attention", found, expected, 2e-3);
}
