// Lays out per-head K and V for MLA prefill. A warp copies WARP_HEADS heads of one token.
#include "cache/lookup.cuh"
#include "ptx/launch.cuh"
#include FORMAT

using Bytes16 = Vector<u32, 4>;

// The warp's heads of CHANNELS channels, dealt to the lanes 16 bytes at a time.
template <int CHANNELS> struct HeadBytes {
  static constexpr int ROW_BYTES = Format::code_bytes(CHANNELS);
  static constexpr int STEPS = ceil_div(WARP_HEADS * ROW_BYTES, 32 * 16);

  int first_head;
  Bytes16 held[STEPS];

  // Calls `visit(bytes, head, offset in the head)` for each of this lane's shares.
  template <class Visit> DEVICE void each(Visit visit) {
    constexpr bool FULL = HEADS % WARP_HEADS == 0 && STEPS * 32 * 16 == WARP_HEADS * ROW_BYTES;
    UNROLL for (int i = 0; i < STEPS; ++i) {
      const u32 at = (i * 32 + lane_in_group<32>()) * 16;
      const int head = first_head + at / ROW_BYTES;
      if (FULL || head < min(first_head + WARP_HEADS, HEADS)) visit(held[i], head, at % ROW_BYTES);
    }
  }

  DEVICE void write(const CacheParams& cache, Place place) {
    if (!place.is_in(cache)) return;
    each([&](const Bytes16& bytes, int head, int offset) {
      store(reinterpret_cast<Bytes16*>(address(cache.values, place.page, place.row, head) + offset), bytes);
    });
  }
};

extern "C" __global__ void __launch_bounds__(THREADS, 1) mla_expand(const __grid_constant__ ExpandParams p) {
  constexpr u32 TOKEN_WARPS = ceil_div(HEADS, WARP_HEADS);
  int warp = warp_in_grid();
  wait_for_previous_kernel();
  let_next_kernel_start();

  const bool fresh = warp >= p.cached.warps;
  const ExpandSource& source = fresh ? p.fresh : p.cached;
  if (fresh) warp -= p.cached.warps;
  if (warp >= source.warps) return;
  const int row = warp / TOKEN_WARPS;
  const int first_head = warp % TOKEN_WARPS * WARP_HEADS;

  // The data is on its way while the look-ups run.
  HeadBytes<HEAD_DIM> k{first_head};
  HeadBytes<V_DIM> v{first_head};
  k.each([&](Bytes16& bytes, int head, int offset) {
    const char* from = offset < source.nope_bytes ? address(source.k_nope, 0, row, head) + offset
                                                  : address(source.k_rope, 0, row, 0) + (offset - source.nope_bytes);
    bytes = load(reinterpret_cast<const Bytes16*>(from));
  });
  v.each([&](Bytes16& bytes, int head, int offset) {
    bytes = load(reinterpret_cast<const Bytes16*>(address(source.v, 0, row, head) + offset));
  });
  issue_loads_now();

  const Owner owner = find_owner<32>(p.batch, source.offsets, row);
  if (!owner.found) return;
  const Request& request = owner.request;
  int key = row - request.q_start;
  if (fresh && p.cached.offsets.data) {
    key += index_at(p.cached.offsets, request.index + 1) - index_at(p.cached.offsets, request.index);
  }
  const Place k_place = place_of_key(p.batch, p.k, request, key);
  const Place v_place = place_of_key(p.batch, p.v, request, key);
  k.write(p.k, k_place);
  v.write(p.v, v_place);
}
