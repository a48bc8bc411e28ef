// One warp's work in a cache write: bias, norm, RoPE, rounding and quantising for some heads of one token.
#pragma once
#include "cache/part.cuh"
#include "cache/rotor.cuh"  // if ROTATE

template <class P>
DEVICE void normalise(float* x, const StoredRun<P>& weights) {
  float squares = 0;
  UNROLL for (int j = 0; j < P::RUN; ++j) squares += x[j] * x[j];
  const float factor = rsqrtf(group_sum<P::LANES>(squares) * (1.0f / P::DIM) + NORM_EPS);
  UNROLL for (int j = 0; j < P::RUN; ++j) x[j] *= factor * weights[j];
}

template <class T, class P>
DEVICE void store_run(char* head, const float* x, float factor = 1) {
  auto* to = reinterpret_cast<Piece<T>*>(head) + P::channel() / PIECE;
  UNROLL for (int i = 0; i < P::PIECES; ++i) {
    if (P::has_piece(i)) store(to + i, narrow<T>(x + i * PIECE, factor));
  }
}

// Like `store_run`, but by way of RoundedType, so that the result is that of quantising an unquantised layer's values.
template <class T, class P>
DEVICE void store_rounded(char* head, const float* x, const float* rounded, float scale) {
  store_run<T, P>(head, SAME<T, RoundedType> ? x : rounded, T::BITS < 16 ? 1 / scale : 1);
}

template <class P>
DEVICE void store_nvfp4(char* codes, char* block_scales, const float* x, float scale) {
  const float global = 1 / scale;
  UNROLL for (int first = 0; first < P::RUN; first += NVFP4_BLOCK) {
    float largest = 0;
    UNROLL for (int j = 0; j < NVFP4_BLOCK; ++j) largest = fmaxf(largest, fabsf(x[first + j]));
    const u8 block = encode_pair<E4M3>(global * largest / 6, 0);
    Vector<u32, 2> packed{};
    if (block != 0) {
      const float factor = 1 / (decode<E4M3>(block) / global);
      packed = {narrow<NVFP4>(x + first, factor).at[0], narrow<NVFP4>(x + first + PIECE, factor).at[0]};
    }
    if (P::has_piece(first / PIECE)) {
      const int index = (P::channel() + first) / NVFP4_BLOCK;
      store(reinterpret_cast<Vector<u32, 2>*>(codes) + index, packed);
      store(reinterpret_cast<u8*>(block_scales) + index, block);
    }
  }
}

template <class P>
DEVICE void store_head(const PartParams& params, InputRow at, Place place, int head, const float* x, float scale) {
  float rounded[P::RUN];
  UNROLL for (int j = 0; j < P::RUN; ++j) rounded[j] =
      element<RoundedType>(narrow<RoundedType>(x + j - j % PIECE), j % PIECE);

  char* out = address(params.out, at.outer, at.row, head);
  if constexpr (P::QUERY) {
    store_rounded<QueryType, P>(out, x, rounded, scale);
  } else {
    if (params.out.data) store_rounded<InputType, P>(out, x, rounded, 1);
    if (!place.is_in(params.cache)) return;
    char* values = address(params.cache.values, place.page, place.row, head);
    if constexpr (SAME<CacheType, NVFP4>) {
      store_nvfp4<P>(values, address(params.cache.block_scales, place.page, place.row, head), rounded, scale);
    } else {
      store_rounded<CacheType, P>(values, x, rounded, scale);
    }
  }
}

// `warp` counts from the part's first.
template <class P>
DEVICE void write_heads(const NewTokens& tokens, const PartParams& params, u32 warp) {
  constexpr bool SCALED = (P::QUERY ? QueryType::BITS : CacheType::BITS) < 16;
  const P part{static_cast<int>(warp % P::WARPS * WARP_HEADS)};
  const InputRow at = input_row(tokens, warp / P::WARPS);

  // None of this depends on the look-ups, so it is on its way while they run.
  StoredRun<P> inputs[P::PASSES], biases[P::PASSES], weights;
  float scales[P::PASSES];
  UNROLL for (int pass = 0; pass < P::PASSES; ++pass) {
    const int head = part.head(pass);
    inputs[pass].read(address(params.in, at.outer, at.row, head), part.has_head(pass));
    biases[pass].read(address(params.bias, 0, 0, head), BIAS && params.bias.data && part.has_head(pass));
    scales[pass] = SCALED && part.has_head(pass) ? scale_of(params.scale, P::QUERY ? head / GROUP : head) : 1;
  }
  weights.read(params.norm, P::NORMED);
  issue_loads_now();

  const Token token = read_token(tokens, at);
  if (!token.live) return;
  const Place place = P::QUERY ? Place{} : place_of_token(tokens, token, params.cache);
  const Rotor<P> rotor(tokens, token);

  UNROLL for (int pass = 0; pass < P::PASSES; ++pass) {
    float x[P::RUN];
    UNROLL for (int j = 0; j < P::RUN; ++j) x[j] = BIAS ? inputs[pass][j] + biases[pass][j] : inputs[pass][j];
    if constexpr (P::NORMED) normalise<P>(x, weights);
    rotor.apply(x);
    if (part.has_head(pass)) store_head<P>(params, at, place, part.head(pass), x, scales[pass]);
  }
}

// The parts' warps follow one another in the grid. This does the work if `warp` is one of this part's, and returns
// the index to try on the next part.
template <class P>
DEVICE int write_part(const NewTokens& tokens, const PartParams& params, int warp) {
  if (static_cast<u32>(warp) < static_cast<u32>(params.warps)) write_heads<P>(tokens, params, warp);
  return warp - params.warps;
}
