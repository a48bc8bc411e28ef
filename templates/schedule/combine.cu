// The last kernel of a run. It joins the partial results of split items in a fixed order, clears the rows that
// belong to no request, and puts the tickets back for the next run. A warp takes one row at a time.
#include "attention/partials.cuh"
#include "common/address.cuh"
#include "common/params.h"
#include "common/request.cuh"
#include "ptx/launch.cuh"
#include "ptx/math.cuh"

constexpr int LANE_VECTORS = ceil_div(V_DIM, 128);  // a lane has 4 of every 128 columns
constexpr int BATCH = 8 / LANE_VECTORS;             // splits whose loads are in flight together

struct Row {
  Vector<float, 4> out[LANE_VECTORS] = {};
  float shift = -3.402823466e38f;  // finite, so that parts which saw no key weigh 0
  float sum = 0;
};

DEVICE int column_of(int vector) { return 128 * vector + 4 * (threadIdx.x % 32); }

DEVICE Row read_partial(const Partials& partials, i64 at) {
  Row row;
  const auto totals = load(reinterpret_cast<const Vector<float, 2>*>(partials.totals) + at);
  row.shift = totals.at[0];
  row.sum = totals.at[1];
  UNROLL for (int v = 0; v < LANE_VECTORS; ++v) {
    const int column = min(column_of(v), V_DIM - 4);  // lanes past the end repeat it, and write nothing
    row.out[v] = load(reinterpret_cast<const Vector<float, 4>*>(partials.out + at * V_DIM + column));
  }
  return row;
}

// Where the partial results of one row of an item lie.
struct Run {
  i64 first;
  int stride, splits;

  DEVICE static Run of(const WorkItem& item, int kv_head, int row) {
    return {item.partial_row + kv_head * item.splits * item.rows + row, item.rows, item.splits};
  }
};

DEVICE void join(Row& joined, const Partials& partials, const Run& run) {
  ROLLED for (int split = 0; split < run.splits; split += BATCH) {
    Row parts[BATCH];
    UNROLL for (int i = 0; i < BATCH; ++i) {
      if (split + i < run.splits) parts[i] = read_partial(partials, run.first + (split + i) * run.stride);
    }
    UNROLL for (const Row& part : parts) {
      const Joint joint(joined.shift, part.shift);
      joined.shift = joint.shift;
      joined.sum = joint.of_sums(joined.sum, part.sum);
      UNROLL for (int e = 0; e < 4 * LANE_VECTORS; ++e) {
        float& x = joined.out[e / 4].at[e % 4];
        x = joint.of(x, part.out[e / 4].at[e % 4]);
      }
    }
  }
}

DEVICE void write(const Outputs& outputs, int request, int token, int head, const Row& row) {
  const float factor = row.sum == 0 ? 0.0f : fast_reciprocal(row.sum);
  OutType* to = address<OutType>(outputs.out, request, token, head);
  UNROLL for (int v = 0; v < LANE_VECTORS; ++v) {
    const float* x = row.out[v].at;
    const Vector<u32, 2> words{
        {pack<OutType>(x[0] * factor, x[1] * factor), pack<OutType>(x[2] * factor, x[3] * factor)}};
    if (column_of(v) < V_DIM) store(reinterpret_cast<Vector<u32, 2>*>(to + column_of(v)), words);
  }
  if (outputs.lse.data && threadIdx.x % 32 == 0)
    store(address<float>(outputs.lse, request, token, head), (row.shift + fast_log2(row.sum)) * LN_2);
}

DEVICE void join_splits(const CombineParams& p, int list, const WorkList& work, int warp, int warps) {
  const u32 most_rows = work.split_rows;
  ROLLED for (u32 unit = warp; unit < work.split_items * KV_HEADS * most_rows; unit += warps) {
    const int row = unit % most_rows, kv_head = unit / most_rows % KV_HEADS;
    WorkItem item = load(p.split_items[list] + unit / most_rows / KV_HEADS);
    item.rows = rows_held(item, p.tokens);
    if (row >= item.rows) continue;
    Run common{};  // over the keys that the request shares
    if (list == DECODE_LIST && item.link > 0) {
      const Member member = load(p.members + item.link - 1);
      common = Run::of(load(p.wholes + member.whole), kv_head, member.row + row);
    }
    wait_for_previous_kernel();
    Row joined;
    ROLLED for (Run run = Run::of(item, kv_head, row); run.splits > 0; run = common, common = {}) {
      join(joined, p.outputs.partials, run);
    }
    const int pair = item.first_row + row;
    write(p.outputs, item.request.index, item.request.q_start + pair / GROUP, kv_head * GROUP + pair % GROUP, joined);
  }
}

DEVICE void clear_ragged_padding(const CombineParams& p, const WorkHeader& header, int warp, int warps) {
  const int before = max(0, min(header.token_begin, p.tokens));
  const int used = max(before, min(header.token_end, p.tokens)) - before;
  ROLLED for (int unit = warp; unit < (p.tokens - used) * HEADS; unit += warps) {
    const int token = unit / HEADS;
    write(p.outputs, 0, token < before ? token : token + used, unit % HEADS, Row{});
  }
}

// The rows of a ragged batch that lie between a request's used length and the next offset.
DEVICE void clear_unused_rows(const CombineParams& p, const WorkHeader& header, int warp, int warps) {
  ROLLED for (int token = max(0, min(header.token_begin, p.tokens)) + warp; token < min(header.token_end, p.tokens);
              token += warps) {
    int owner = 0;
    ROLLED for (int end = header.live_requests; end - owner > 1;) {
      const int middle = (owner + end) / 2;
      (load(p.batch.q_indptr + middle) <= token ? owner : end) = middle;
    }
    if (length_between(load(p.batch.q_indptr + owner), token) < load(p.batch.q_lens + owner)) continue;
    ROLLED for (int head = 0; head < HEADS; ++head) write(p.outputs, 0, token, head, Row{});
  }
}

DEVICE void clear_padded_rows(const CombineParams& p, const WorkHeader& header, int warp, int warps) {
  ROLLED for (int unit = warp; unit < p.batch.requests * p.tokens; unit += warps) {
    const int request = unit / p.tokens, token = unit % p.tokens;
    if (request < header.live_requests && token < load(p.batch.q_lens + request)) continue;
    ROLLED for (int head = 0; head < HEADS; ++head) write(p.outputs, request, token, head, Row{});
  }
}

// The attention kernels waited for the schedule before they let this one start, so it can be read while they run.
// Only partial results and the tickets have to wait for them.
DEVICE const WorkHeader& acquire_header(const CombineParams& p) {
  static_assert(sizeof(WorkHeader) <= SHARED_BYTES);
  WorkHeader& header = shared_memory<WorkHeader>();
  if (threadIdx.x < sizeof(WorkHeader) / 4)
    reinterpret_cast<int*>(&header)[threadIdx.x] = load_acquiring(reinterpret_cast<const int*>(p.header) + threadIdx.x);
  __syncthreads();
  return header;
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM) combine(const __grid_constant__ CombineParams p) {
  let_next_kernel_start();
  const int warp = threadIdx.x / 32 * gridDim.x + blockIdx.x;  // a few rows spread over many multiprocessors
  const int warps = gridDim.x * (THREADS / 32);

  const WorkHeader header = acquire_header(p);
  UNROLL for (int list = 0; list < LISTS; ++list) join_splits(p, list, header.lists[list], warp, warps);
  if (p.zero_padding && p.batch.q_indptr) {
    clear_ragged_padding(p, header, warp, warps);
    if (p.batch.q_lens) clear_unused_rows(p, header, warp, warps);
  } else if (p.zero_padding) {
    clear_padded_rows(p, header, warp, warps);
  }
  if (blockIdx.x > 0 || threadIdx.x >= LISTS) return;
  wait_for_previous_kernel();
  store(p.header->next_ticket + threadIdx.x, 0u);
}
