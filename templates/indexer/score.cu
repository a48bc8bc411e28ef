// Scores the candidates of a tile of tokens. Each step's keys meet all of the tile's queries that share their request.
#include "ptx/launch.cuh"
#include PRODUCT

constexpr int PRODUCT_TOKENS = COLUMNS / PADDED_HEADS;
constexpr int OWN_HEADS = PADDED_HEADS / 4;  // a thread's columns of one token
using Weights = Vector<float, OWN_HEADS>;

struct Shared {
  u8 queries[QUERY_BYTES];
  Weights weights[TILE_TOKENS][4];  // for each lane of a quad
  Candidates candidates[TILE_TOKENS];
};
static_assert(sizeof(Shared) <= SHARED_BYTES);

DEVICE Shared& shared() { return shared_memory<Shared>(); }

DEVICE int own_head(int c) { return 2 * quad_lane() + column_offset(c); }

DEVICE void load_weights(const IndexerParams& p, int first_token, int tokens) {
  ROLLED for (int token = threadIdx.x / 4; token < tokens; token += THREADS / 4) {
    const InputRow at = input_row(p.queries, p.first_token + first_token + token);
    UNROLL for (int c = 0; c < OWN_HEADS; ++c) {
      float weight = own_head(c) < HEADS ? 1 : 0;
      if (weight != 0 && p.weights.data) weight = load(address<float>(p.weights, at.outer, at.row, own_head(c)));
      shared().weights[token][quad_lane()].at[c] = weight;
    }
  }
}

// The sum over the heads. The first two lanes of a quad end up with one key each.
DEVICE void write_relu_sums(float* scores, const float* dots, const Weights weights, const Keys& keys, int step) {
  float sums[2] = {};
  UNROLL for (int c = 0; c < OWN_HEADS; ++c) {
    UNROLL for (int r = 0; r < 2; ++r) sums[r] = fmaf(weights.at[c], fmaxf(dots[fragment_index(r, c)], 0), sums[r]);
  }
  const bool odd = quad_lane() % 2;
  float sum = (odd ? sums[1] : sums[0]) + __shfl_xor_sync(ALL_LANES, odd ? sums[0] : sums[1], 1);
  sum += __shfl_xor_sync(ALL_LANES, sum, 2);
  if (quad_lane() < 2) store(scores + KeyPlaces::row(step, odd), sum * (odd ? keys.scales[1] : keys.scales[0]));
}

// For each head, the maximum over those of the warp's keys that the query sees.
DEVICE void write_maxima(float* scores, int list_scores, const float* dots, const Candidates& own, const Keys& keys,
                         int step) {
  UNROLL for (int c = 0; c < OWN_HEADS; ++c) {
    float most = -INFINITE;
    UNROLL for (int r = 0; r < 2; ++r) {
      const int key = KeyPlaces::row(step, r);
      if (key >= own.first_key && key < own.end_key) most = fmaxf(most, dots[fragment_index(r, c)] * keys.scales[r]);
    }
    UNROLL for (int bit = 4; bit < 32; bit *= 2) most = fmaxf(most, __shfl_xor_sync(ALL_LANES, most, bit));
    if (fragment_row(0) > 0 || own_head(c) >= HEADS) continue;
    store(scores + i64{own_head(c)} * list_scores + KeyPlaces::row(step, 0) / WARP_INDEX_ROWS, most);
  }
}

// Adjacent tokens of the tile that belong to one request, and the rows of the index cache that any of them needs.
struct Run {
  int begin, end;
  int first_row = MAX_KV_LEN, end_row = 0;

  DEVICE Run(int first, int tokens) : begin(first), end(first) {
    const Candidates* all = shared().candidates;
    while (begin < tokens && !all[begin].need_scores()) end = ++begin;
    for (; end < tokens && all[end].need_scores() && all[end].request.index == all[begin].request.index; ++end) {
      first_row = min(first_row, all[end].first_key / ROW_KEYS);
      end_row = max(end_row, all[end].end_key / ROW_KEYS);
    }
  }

  // The blocks of a tile take its steps in turn.
  DEVICE int first_step(const IndexerParams& p) const { return first_row / STEP_INDEX_ROWS + blockIdx.x % p.parts; }
  DEVICE bool has(int step) const { return step * STEP_INDEX_ROWS < end_row; }
};

// A step's keys are loaded one step ahead, and their pages looked up two.
DEVICE void score_run(const IndexerParams& p, const Run& run, int first_token, QueryTile queries) {
  const Request request = shared().candidates[run.begin].request;
  const auto places = [&](int step) { return KeyPlaces(p, request, step, run.first_row, run.end_row); };
  int step = run.first_step(p);
  LoadedKeys next(p.cache, places(step));
  KeyPlaces after_next = places(step + p.parts);

  ROLLED for (; run.has(step); step += p.parts) {
    const Keys keys(next);
    next = LoadedKeys(p.cache, after_next);
    after_next = places(step + 2 * p.parts);
    ROLLED for (int first = run.begin - run.begin % PRODUCT_TOKENS; first < run.end; first += PRODUCT_TOKENS) {
      float dots[COLUMNS / 2];
      multiply(dots, keys, queries, first * PADDED_HEADS);
      UNROLL for (int i = 0; i < PRODUCT_TOKENS; ++i) {
        const int token = first + i;
        if (PRODUCT_TOKENS > 1 && (token < run.begin || token >= run.end)) continue;
        float* scores = scores_of(p, first_token + token, 0);
        if constexpr (RELU_SUM) {
          write_relu_sums(scores, dots + 2 * OWN_HEADS * i, shared().weights[token][quad_lane()], keys, step);
        } else {
          write_maxima(scores, p.list_scores, dots + 2 * OWN_HEADS * i, shared().candidates[token], keys, step);
        }
      }
    }
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM) score(const __grid_constant__ IndexerParams p) {
  const int first_token = blockIdx.x / p.parts * p.tile_tokens, tokens = min(p.tile_tokens, p.tokens - first_token);
  wait_for_previous_kernel();
  let_next_kernel_start();
  ROLLED for (int token = threadIdx.x / 32; token < tokens; token += THREADS / 32) {
    const Candidates own = candidates_of(p, input_row(p.queries, p.first_token + first_token + token));
    if (threadIdx.x % 32 == 0) shared().candidates[token] = own;
  }
  __syncthreads();

  const QueryTile queries{shared_address(shared().queries)};
  bool loaded = false;
  ROLLED for (Run run(0, tokens); run.begin < tokens; run = Run(run.end, tokens)) {
    if (!run.has(run.first_step(p))) continue;
    if (!loaded) {
      load_queries(p, p.first_token + first_token, tokens, queries);
      if constexpr (RELU_SUM) load_weights(p, first_token, tokens);
      publish_queries();
      __syncthreads();
      loaded = true;
    }
    score_run(p, run, first_token, queries);
  }
}
