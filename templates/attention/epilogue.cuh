// The end of an item: normalise and write the result, or write that of a split.
#pragma once
#include "attention/item.cuh"
#include "attention/partials.cuh"
#include "attention/softmax.cuh"
#include "keys/bits.cuh"
#include FORMAT

struct RowTotal {
  float shift, sum;
  float factor;  // brings the accumulator to that shift, and to real values
};

// A row that cannot be right gets a sum of NaN.
DEVICE RowTotal row_total(const AttentionParams& p, const WorkItem& item, QueryRow query, float shift, float own_sum) {
  float sum = quad_sum(own_sum);
  if (item.request.kv_len == OVERRUN || Softmax::is_too_coarse(shift)) sum = NOT_A_NUMBER;
  if (CUSTOM_MASK && first_mask_byte(p.mask.bits, item.request) < 0) sum = NOT_A_NUMBER;
  float factor = 1.0f;
  // The sink joins the first split only, so it counts once.
  if (SINKS && item.split == 0 && !is_shared(item)) {
    const float sink = load(p.sinks + query.head) * LOG2_E;
    const float top = fmaxf(shift, sink);
    factor = fast_exp2(shift - top);
    sum = sum * factor + fast_exp2(sink - top);
    shift = top;
  }
  if constexpr (Format::SCALED) factor *= scale_of(p, SHARED_KV ? p.k_scale : p.v_scale, item, query.token);
  return {shift, sum, factor};
}

// Each thread stores 16 bytes at a time. `columns` of the accumulator's are real.
template <int R, int N> DEVICE void store_final(OutType* to, const float (&out)[N], float factor, int columns) {
  UNROLL for (int block = 0; block < ceil_div(N, 16); ++block) {
    Vector<u32, 4> words{};
    UNROLL for (int i = 0; i < 4; ++i) {
      const int at = fragment_index(R, 8 * block + 2 * i);
      if (at < N) words.at[i] = pack<OutType>(out[at % N] * factor, out[at % N + 1] * factor);
    }
    transpose_in_quad(words.at);
    const int column = 32 * block + 8 * quad_lane();
    if (column < columns) store(reinterpret_cast<Vector<u32, 4>*>(to + column), words);
  }
}

template <int R, int N> DEVICE void store_partial(float* to, const float (&out)[N], float factor, int columns) {
  UNROLL for (int c = 0; c < N / 2; c += 2) {
    const Vector<float, 2> pair{{out[fragment_index(R, c)] * factor, out[fragment_index(R, c + 1)] * factor}};
    if (column_offset(c) < columns)
      store(reinterpret_cast<Vector<float, 2>*>(to + column_offset(c)) + quad_lane(), pair);
  }
}

// Joins a split's result to those before it, as `combine` would. The totals go to two places by turns, as another warp
// may still be reading the last ones.
template <int R, int N>
DEVICE void add_to_chain(const AttentionParams& p, const WorkItem& item, int row, int first_column, int columns,
                         const float (&out)[N], const RowTotal& total) {
  using Pair = Vector<float, 2>;
  __syncwarp();
  if (columns <= 0) return;
  const i64 at = item.partial_row + item.kv_head * item.rows + row;
  const auto totals = [&](int split) {
    return reinterpret_cast<Pair*>((item.splits - split) % 2 == 1 ? p.outputs.partials.totals : p.chain_totals) + at;
  };
  const Pair before = item.split > 0 ? load(totals(item.split - 1)) : Pair{{Softmax::LOWEST, 0}};
  const Joint joint(before.at[0], total.shift);
  Pair* to = reinterpret_cast<Pair*>(p.outputs.partials.out + at * V_DIM + first_column) + quad_lane();
  UNROLL for (int c = 0; c < N / 2; c += 2) {
    if (column_offset(c) >= columns) continue;
    Pair pair = item.split > 0 ? load(to + column_offset(c) / 2) : Pair{};
    UNROLL for (int j = 0; j < 2; ++j) pair.at[j] = joint.of(pair.at[j], out[fragment_index(R, c + j)] * total.factor);
    store(to + column_offset(c) / 2, pair);
  }
  if (first_column == 0 && quad_lane() == 0)
    store(totals(item.split), {{joint.shift, joint.of_sums(before.at[1], total.sum)}});
}

template <int R, int N>
DEVICE void write_row(const AttentionParams& p, const WorkItem& item, int warp_row, int first_column,
                      const float (&out)[N], const Softmax& softmax) {
  const int row = warp_row + fragment_row(R);
  const QueryRow query = query_row(item, row);
  const RowTotal total = row_total(p, item, query, softmax.shift[R], softmax.sum[R]);
  const int columns = row < item.rows ? min(2 * N, V_DIM - first_column) : 0;
  const bool writes_lse = row < item.rows && first_column == 0 && quad_lane() == 0;
  const Outputs& outputs = p.outputs;

  if constexpr (BATCH_INVARIANT) {
    if (item.link != 0) return add_to_chain<R>(p, item, row, first_column, columns, out, total);
  }
  if (item.splits > 1 || (SHARES_KEYS && item.link != 0)) {
    const i64 at = item.partial_row + (item.kv_head * item.splits + item.split) * item.rows + row;
    store_partial<R>(outputs.partials.out + at * V_DIM + first_column, out, total.factor, columns);
    if (writes_lse)
      store(reinterpret_cast<Vector<float, 2>*>(outputs.partials.totals) + at, {{total.shift, total.sum}});
    return;
  }
  const int request = item.request.index, token = item.request.q_start + query.token;
  const float factor = total.sum == 0 ? 0.0f : total.factor * fast_reciprocal(total.sum);
  const float lse = (total.shift + fast_log2(total.sum)) * LN_2;
  if (writes_lse && outputs.lse.data) store(address<float>(outputs.lse, request, token, query.head), lse);
  store_final<R>(address<OutType>(outputs.out, request, token, query.head) + first_column, out, factor, columns);
}

// Writes a warp's 16 rows from `warp_row`, and its columns from `first_column`.
template <int N>
DEVICE void write_rows(const AttentionParams& p, const WorkItem& item, int warp_row, int first_column,
                       const float (&out)[N], const Softmax& softmax) {
  if (warp_row >= item.rows) return;
  write_row<0>(p, item, warp_row, first_column, out, softmax);
  write_row<1>(p, item, warp_row, first_column, out, softmax);
}
