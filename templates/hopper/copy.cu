// Prepares each tile of prefill's K and V once, and writes it to the workspace byte for byte as it lies in shared
// memory.
#include "attention/draw.cuh"
#include "attention/prepare.cuh"
#include "hopper/transpose.cuh"
#include "keys/copied.cuh"

constexpr int SIDES = (COPIED_KEY_BYTES > 0) + !SHARED_KV;

struct Shared {
  u8 tile[COPIED_KEY_BYTES > VALUE_BYTES ? COPIED_KEY_BYTES : VALUE_BYTES];
  u8 slot[SLOT_BYTES];
};
static_assert(sizeof(Shared) <= SHARED_BYTES);

DEVICE void prepare(const AttentionParams& p, const WorkItem& item, bool is_keys) {
  const KeyTile tile{shared_address(shared_memory<Shared>().tile)}, slot{shared_address(shared_memory<Shared>().slot)};
  const bool transposed = FP8_PRODUCTS && !is_keys;
  const Step step = step_to_copy(item);
  const u32 landing = WIDENED || transposed ? slot.base : tile.base;
  fetch_tile(p, TileSource::find(item, step, is_keys ? p.batch.k_table : p.batch.v_table), is_keys, landing);
  commit_copies();
  wait_for_copies<0>();
  prepare_tile(tile, landing, is_keys, step.key(0));
  if constexpr (FP8_PRODUCTS) {
    if (transposed) transpose_values(slot, {tile.base});
  }
}

template <int BYTES> DEVICE void write_tile(char* to) {
  const auto* from = reinterpret_cast<const Vector<u32, 4>*>(shared_memory<Shared>().tile);
  _Pragma("unroll 8") for (int first = 0; first < BYTES / 16; first += THREADS) {
    const int chunk = first + threadIdx.x;
    if (BYTES / 16 % THREADS == 0 || chunk < BYTES / 16)
      store(reinterpret_cast<Vector<u32, 4>*>(to) + chunk, from[chunk]);
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM) copy(const __grid_constant__ AttentionParams p) {
  wait_for_previous_kernel();
  let_next_kernel_start();
  const int jobs = load(&p.list->items) * KV_HEADS * SIDES;
  ROLLED for (int job = blockIdx.x; job < jobs; job += gridDim.x) {
    WorkItem item = load(p.items + job / SIDES / KV_HEADS);
    item.kv_head = job / SIDES % KV_HEADS;
    fit_to_tensors(p, item);
    char* to = p.copy + i64{job / SIDES} * (COPIED_KEY_BYTES + VALUE_BYTES);
    const bool is_keys = COPIED_KEY_BYTES > 0 && job % SIDES == 0;
    prepare(p, item, is_keys);
    __syncthreads();
    if (is_keys) {
      write_tile<COPIED_KEY_BYTES>(to);
    } else {
      write_tile<VALUE_BYTES>(to + COPIED_KEY_BYTES);
    }
    __syncthreads();
  }
}
