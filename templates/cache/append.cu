// Writes new tokens' K and V to the cache, and prepares their Q. K goes first, as it has the most to wait for.
#include "cache/write.cuh"
#include "ptx/launch.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, 1) append(const __grid_constant__ AppendParams p) {
  int warp = warp_in_grid();
  wait_for_previous_kernel();
  let_next_kernel_start();
  warp = write_part<Part<Role::key, KV_HEADS, HEAD_DIM>>(p.tokens, p.k, warp);
  if constexpr (!SHARED_KV) warp = write_part<Part<Role::value, KV_HEADS, V_DIM>>(p.tokens, p.v, warp);
  write_part<Part<Role::query, HEADS, HEAD_DIM>>(p.tokens, p.q, warp);
}
