// Moves rows within the tensors of a cache. A block has one slice of one chain. A thread takes the same bytes of each
// row, so moves that overlap need no barrier.
#include "cache/page_params.cuh"
#include "ptx/memory.cuh"

template <class Unit> DEVICE void move_slice(const MoveParams& p, const Slice& slice, int first, int end) {
  ROLLED for (i64 byte = slice.begin + threadIdx.x * sizeof(Unit); byte < slice.end; byte += THREADS * sizeof(Unit)) {
    char* column = slice.data + byte + byte / slice.run_bytes * (p.rows - 1) * slice.run_bytes;
    const auto at = [&](RowPlace place) {
      return reinterpret_cast<Unit*>(column + place.page * slice.page_stride + place.row * slice.run_bytes);
    };
    ROLLED for (int i = first; i < end; ++i) {
      const RowMove move = load(p.moves + i);
      store(at(move.to), load(at(move.from)));
    }
  }
}

extern "C" __global__ void __launch_bounds__(THREADS) move_rows(const __grid_constant__ MoveParams p) {
  const Slice slice = load(p.slices + blockIdx.x % p.slice_count);
  const int* chain = p.chains + blockIdx.x / p.slice_count;
  const int first = load(chain), end = load(chain + 1);
  if (slice.unit == 16) {
    move_slice<Vector<u32, 4>>(p, slice, first, end);
  } else if (slice.unit == 4) {
    move_slice<u32>(p, slice, first, end);
  } else {
    move_slice<u8>(p, slice, first, end);
  }
}
