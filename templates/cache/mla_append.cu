// Writes new tokens to a latent cache. A head's latent and its rope part come as two tensors, so each is a part.
#include "cache/write.cuh"
#include "ptx/launch.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, 1) mla_append(const __grid_constant__ MlaAppendParams p) {
  constexpr int ROPE_PART = HEAD_DIM - V_DIM;
  int warp = warp_in_grid();
  wait_for_previous_kernel();
  let_next_kernel_start();
  warp = write_part<Part<Role::key, 1, ROPE_PART, V_DIM>>(p.tokens, p.k_rope, warp);
  warp = write_part<Part<Role::key, 1, V_DIM>>(p.tokens, p.latent, warp);
  warp = write_part<Part<Role::query, HEADS, ROPE_PART, V_DIM>>(p.tokens, p.q_rope, warp);
  write_part<Part<Role::query, HEADS, V_DIM>>(p.tokens, p.q_latent, warp);
}
