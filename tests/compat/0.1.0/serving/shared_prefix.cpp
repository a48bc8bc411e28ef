// Three decoding requests share a prefix of 64 tokens. Their queries attend to it together, so that it is read once,
// and then each to its own tokens. `merge` joins the two results.
#include "machine.h"

using namespace attnjit;

int run_example(Machine& machine) {
  constexpr int requests = 3;
  constexpr int heads = 8;
  constexpr int dim = 64;
  // A decoding query sees all of its request's keys, so no mask is needed.
  const Spec spec{
      .heads = heads, .kv_heads = 2, .head_dim = dim, .dtype = DType::f16, .page_size = 32, .mask = {.causal = false}};
  const Planner planner({.device = machine.device()});
  const Dispatch attention = planner.load(planner.plan(spec));
  const Dispatch merge = planner.load(planner.plan(spec, Operation::merge));
  const Capacity capacity{.requests = requests, .query_tokens = requests};
  const Workspace workspace = machine.workspace(attention, capacity);

  const Tensor q = machine.random(DType::f16, {requests, heads, dim});
  const Tensor k = machine.random(DType::f16, {5, 32, 2, dim});
  const Tensor v = machine.random(DType::f16, {5, 32, 2, dim});
  const auto attend = [&](const Batch& batch) {
    const Partial result{.out = machine.zeros(DType::f16, {requests, heads, dim}),
                         .lse = machine.zeros(DType::f32, {requests, heads})};
    attention.run(attention.schedule(batch, capacity, workspace),
                  {.q = q, .k = k, .v = v, .out = result.out, .lse = result.lse});
    return result;
  };

  // Pages 4 and 1 hold the prefix.
  const Tensor table = machine.ints({requests, 3}, {4, 1, 0, 4, 1, 3, 4, 1, 2});
  const Tensor one_each = machine.ints({requests + 1}, {0, 1, 2, 3});

  // To the prefix, the three queries are one request.
  const Partial shared = attend({.q_indptr = machine.ints({2}, {0, requests}),
                                 .page_table = table.slice(0, 0, 1),
                                 .kv_lens = machine.ints({1}, {64})});
  const Partial own = attend(
      {.q_indptr = one_each, .page_table = table.slice(1, 2, 3), .kv_lens = machine.ints({requests}, {5, 32, 17})});
  merge.merge({.parts = {shared, own}, .out = own.out});

  const Partial whole =
      attend({.q_indptr = one_each, .page_table = table, .kv_lens = machine.ints({requests}, {69, 96, 81})});
  return report("merged against whole", machine.download(own.out), machine.download(whole.out), 2e-3);
}
