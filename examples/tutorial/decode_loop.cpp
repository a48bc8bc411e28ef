// From a config.json to a decode loop under a CUDA graph. docs/tutorial.md walks through this file.
// Run it from the root of the repository.
#include <algorithm>
#include <iostream>

#include "graph.h"
#include "machine.h"
#include "toy_model.h"

using namespace attnjit;

int run_example(Machine& machine) {
  const Model model = Model::open("examples/tutorial/config.json", {.page_size = 16});
  const Spec spec = model.layer(0);

  const Planner planner({.device = machine.device()});
  const Dispatch attention = planner.load(planner.plan(spec));
  const Dispatch writer = planner.load(planner.plan(spec, Operation::append));

  constexpr int page_count = 8;
  const Shape cache_shape{model.layers(), page_count, spec.page_size, *spec.kv_heads, spec.head_dim};
  const Tensor k_caches = machine.zeros(*spec.kv_dtype, cache_shape);
  const Tensor v_caches = machine.zeros(*spec.kv_dtype, cache_shape);
  PagedCache pages(spec, {.pages = page_count, .requests = 2, .max_len = 128, .device = machine.device()});

  const Capacity prefill{.requests = 2, .query_tokens = 64};
  const Workspace prefill_workspace = machine.workspace(attention, prefill);
  ToyModel toy(machine, spec, model.layers(), prefill.query_tokens);

  const auto queue_step = [&](const Capacity& capacity, const Workspace& workspace, Stream stream) {
    const Schedule schedule = attention.schedule(pages.batch(), capacity, workspace, stream);
    for (int layer = 0; layer < model.layers(); ++layer) {
      const Tensor qkv = toy.qkv(layer).slice(0, 0, capacity.query_tokens);
      const Tensor out = toy.out(layer).slice(0, 0, capacity.query_tokens);
      const Tensor k = k_caches.select(0, layer);
      const Tensor v = v_caches.select(0, layer);
      writer.append(pages.batch(), {.qkv = qkv, .k_cache = k, .v_cache = v}, stream);
      attention.run(schedule, {.q = qkv.slice(1, 0, spec.heads), .k = k, .v = v, .out = out}, stream);
    }
  };

  pages.admit(1);
  pages.admit(2);
  const std::vector<Extension> prompts{{.id = 1, .tokens = 30}, {.id = 2, .tokens = 9}};
  pages.extend(prompts);
  toy.project(prompts);
  queue_step(prefill, prefill_workspace, nullptr);
  toy.read_output();
  const int prefill_status = toy.report("prefill");

  const Capacity decode{.requests = 2, .query_tokens = 2, .max_q_len = 1};
  const Workspace decode_workspace = machine.workspace(attention, decode);
  const Graph graph(machine, [&](Stream stream) { queue_step(decode, decode_workspace, stream); });

  const auto generate = [&](int tokens, const std::vector<Extension>& step) {
    for (int i = 0; i < tokens; ++i) {
      pages.extend(step);
      toy.project(step);
      graph.replay();
      toy.read_output();
    }
  };
  generate(10, {{.id = 1, .tokens = 1}, {.id = 2, .tokens = 1}});
  std::cout << "request 1 ends with " << pages.length(1) << " tokens\n";
  pages.free(1);
  generate(20, {{.id = 2, .tokens = 1}});
  std::cout << "request 2 ends with " << pages.length(2) << " tokens\n";

  const int decode_status = toy.report(graph.captured() ? "decode, under a CUDA graph" : "decode, in the emulator");
  return std::max(prefill_status, decode_status);
}
