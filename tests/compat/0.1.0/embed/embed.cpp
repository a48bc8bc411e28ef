// One step of an engine: a 40-token prompt and a decoding request share a paged cache and one call.
#include <attnjit/attnjit.h>

#include <cmath>
#include <cstdint>
#include <iostream>
#include <vector>

#include "gpu.h"

namespace {

using attnjit::DType;

constexpr int heads = 32;
constexpr int kv_heads = 8;
constexpr int head_dim = 128;
constexpr int page_size = 16;
constexpr int pages = 8;
constexpr int tokens = 41;

attnjit::Tensor ints(const Gpu& gpu, const std::vector<int>& values, std::initializer_list<std::int64_t> shape) {
  return {gpu.upload(values), DType::int32, shape};
}

attnjit::Tensor bf16(const Gpu& gpu, std::uint16_t bits, std::initializer_list<std::int64_t> shape) {
  attnjit::Tensor tensor(nullptr, DType::bf16, shape);
  tensor.data = gpu.upload(std::vector(tensor.elements(), bits));
  return tensor;
}

int run_example() {
  Gpu gpu;
  const bool has_gpu = gpu.open();

  // Once, at start-up. Planning needs no GPU, and loading compiles or finds the kernels in the disk cache.
  const attnjit::Planner planner;
  const attnjit::Plan plan =
      planner.plan({.heads = heads, .kv_heads = kv_heads, .head_dim = head_dim, .page_size = page_size});
  for (const attnjit::Kernel& kernel : plan.kernels()) std::cout << kernel.name << ": " << kernel.purpose << "\n";
  if (!has_gpu) {
    std::cout << "There is no GPU here, so these kernels were planned but not run.\n";
    return 0;
  }
  const attnjit::Dispatch attention = planner.load(plan);
  const attnjit::Capacity capacity{.requests = 256, .query_tokens = 8192};
  const std::size_t bytes = attention.workspace_bytes(capacity);
  const attnjit::Workspace workspace{.data = gpu.allocate(bytes), .bytes = bytes};

  // Once for each step. The lengths stay on the GPU.
  const attnjit::Batch batch{.q_indptr = ints(gpu, {0, 40, 41}, {3}),
                             .page_table = ints(gpu, {5, 2, 7, -1, 0, 3, 6, 1}, {2, 4}),
                             .kv_lens = ints(gpu, {40, 50}, {2})};
  const attnjit::Schedule step = attention.schedule(batch, capacity, workspace);

  // Once for each layer. With Q = 0 and V = 1, the decoding request's `out` is 1 and its `lse` is ln 50.
  constexpr std::uint16_t one = 0x3f80;
  const attnjit::AttentionArgs layer{
      .q = bf16(gpu, 0, {tokens, heads, head_dim}),
      .k = bf16(gpu, one, {pages, page_size, kv_heads, head_dim}),
      .v = bf16(gpu, one, {pages, page_size, kv_heads, head_dim}),
      .out = bf16(gpu, 0, {tokens, heads, head_dim}),
      .lse = {gpu.allocate(sizeof(float) * tokens * heads), DType::f32, {tokens, heads}},
  };
  attention.run(step, layer);

  const float lse = gpu.download<float>(layer.lse.data, layer.lse.elements()).back();
  const std::uint16_t out = gpu.download<std::uint16_t>(layer.out.data, layer.out.elements()).back();
  std::cout << "The decoding request attended to " << std::exp(lse) << " keys.\n";
  return out == one && std::abs(std::exp(lse) - 50) < 0.1 ? 0 : 1;
}

}  // namespace

int main() {
  try {
    return run_example();
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
