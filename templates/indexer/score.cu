// Scores the candidates of a tile of tokens. Each step's keys meet all of the tile's queries that share their request.
#include "ptx/launch.cuh"
#include PRODUCT

constexpr int PRODUCT_TOKENS = COLUMNS / PADDED_HEADS;
constexpr int OWN_HEADS = PADDED_HEADS / 4;  // a thread's columns of one token
constexpr int AT_ONCE = gcd(OWN_HEADS, 4);   // weights that one load brings
using SomeWeights = Vector<float, AT_ONCE>;

struct Shared {
  u8 queries[QUERY_BYTES];
  SomeWeights weights[TILE_TOKENS][OWN_HEADS / AT_ONCE][4];  // for each lane of a quad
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
      shared().weights[token][c / AT_ONCE][quad_lane()].at[c % AT_ONCE] = weight;
    }
  }
}

// A thread's weights for one token.
struct Weights {
  SomeWeights loaded[OWN_HEADS / AT_ONCE];

  DEVICE void read(int token) {
    UNROLL for (int i = 0; i < OWN_HEADS / AT_ONCE; ++i) loaded[i] = shared().weights[token][i][quad_lane()];
  }

  DEVICE float at(int c) const { return loaded[c / AT_ONCE].at[c % AT_ONCE]; }
};

// A thread's part of twice the sum over the heads, for its two keys. x + |x| issues twice as fast as a maximum.
struct ReluSums {
  float of_key[2];

  DEVICE void add_up(const float* dots, const Weights& weights) {
    UNROLL for (int c = 0; c < OWN_HEADS; ++c) {
      UNROLL for (int r = 0; r < 2; ++r) {
        const float dot = dots[fragment_index(r, c)];
        of_key[r] = fmaf(weights.at(c), dot + fabsf(dot), c == 0 ? 0 : of_key[r]);
      }
    }
  }

  // Even lanes get the whole sum of the first key, and odd lanes that of the second.
  DEVICE float of_quad() const {
    const bool odd = quad_lane() % 2;
    const float sum = (odd ? of_key[1] : of_key[0]) + __shfl_xor_sync(ALL_LANES, odd ? of_key[0] : of_key[1], 1);
    return sum + __shfl_xor_sync(ALL_LANES, sum, 2);
  }
};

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

  DEVICE int first_of_product() const { return begin - begin % PRODUCT_TOKENS; }
  DEVICE bool has_token(int token) const { return static_cast<u32>(token - begin) < static_cast<u32>(end - begin); }

  // The blocks of a tile take its steps in turn.
  DEVICE int first_step(const IndexerParams& p) const { return first_row / STEP_INDEX_ROWS + blockIdx.x % p.parts; }
  DEVICE bool has(int step) const { return step * STEP_INDEX_ROWS < end_row; }
};

// All that waits for shared memory runs under a product: reading its weights, and joining the sums of the one before.
DEVICE void score_by_sums(const IndexerParams& p, const Run& run, int first_token, QueryTile queries, const Keys& keys,
                          int step) {
  const bool odd = quad_lane() % 2;
  const float scale = (odd ? keys.scales[1] : keys.scales[0]) / 2;
  ReluSums sums[PRODUCT_TOKENS] = {};
  int first = run.first_of_product();
  float* scores = scores_of(p, first_token + first - PRODUCT_TOKENS, 0) + KeyPlaces::row(step, odd);
  const auto write_previous = [&] {
    UNROLL for (int i = 0; i < PRODUCT_TOKENS; ++i, scores += p.list_scores) {
      const float score = sums[i].of_quad() * scale;
      if ((quad_lane() < 2) & run.has_token(first - PRODUCT_TOKENS + i)) store(scores, score);
    }
  };
  _Pragma("unroll 2") for (; first < run.end; first += PRODUCT_TOKENS) {
    float dots[COLUMNS / 2];
    Weights weights[PRODUCT_TOKENS];
    multiply(dots, keys, queries, first * PADDED_HEADS, [&] {
      UNROLL for (int i = 0; i < PRODUCT_TOKENS; ++i) weights[i].read(first + i);
      write_previous();
    });
    UNROLL for (int i = 0; i < PRODUCT_TOKENS; ++i) sums[i].add_up(dots + 2 * OWN_HEADS * i, weights[i]);
  }
  write_previous();
}

DEVICE void score_by_maxima(const IndexerParams& p, const Run& run, int first_token, QueryTile queries,
                            const Keys& keys, int step) {
  ROLLED for (int first = run.first_of_product(); first < run.end; first += PRODUCT_TOKENS) {
    float dots[COLUMNS / 2];
    multiply(dots, keys, queries, first * PADDED_HEADS, [] {});
    UNROLL for (int i = 0; i < PRODUCT_TOKENS; ++i) {
      if (!run.has_token(first + i)) continue;
      write_maxima(scores_of(p, first_token + first + i, 0), p.list_scores, dots + 2 * OWN_HEADS * i,
                   shared().candidates[first + i], keys, step);
    }
  }
}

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
    if constexpr (RELU_SUM) {
      score_by_sums(p, run, first_token, queries, keys, step);
    } else {
      score_by_maxima(p, run, first_token, queries, keys, step);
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
