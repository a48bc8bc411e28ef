// One warp's work in a cache write: bias, norm, RoPE, rounding and quantising for some heads of one token.
#pragma once
#include "cache/part.cuh"
#include "cache/rotor.cuh"
#include FORMAT

template <class P> DEVICE void normalise(float* x, const StoredRun<P>& weights) {
  float squares = 0;
  UNROLL for (int j = 0; j < P::RUN; ++j) squares += x[j] * x[j];
  const float factor = rsqrtf(group_sum<P::LANES>(squares) * (1.0f / P::DIM) + NORM_EPS);
  UNROLL for (int j = 0; j < P::RUN; ++j) x[j] *= factor * weights[j];
}

// A value goes by way of RoundedType, so that the result is that of quantising an unquantised layer's values.
template <class P> struct RoundedRun {
  const float* exact;
  float rounded[P::RUN];

  DEVICE explicit RoundedRun(const float* x) : exact(x) {
    UNROLL for (int j = 0; j < P::RUN; ++j) {
      rounded[j] = element<RoundedType>(narrow<RoundedType>(x + j - j % PIECE), j % PIECE);
    }
  }

  // The values from which to make Ts. Rounding twice to one type would be wasted work.
  template <class T> DEVICE const float* to_become() const { return SAME<T, RoundedType> ? exact : rounded; }
};

template <class T, class P> DEVICE void store_run(char* head, const RoundedRun<P>& run, float factor) {
  auto* to = reinterpret_cast<Piece<T>*>(head) + P::channel() / PIECE;
  UNROLL for (int i = 0; i < P::PIECES; ++i) {
    if (P::has_piece(i)) store(to + i, narrow<T>(run.template to_become<T>() + i * PIECE, factor));
  }
}

// The scale of the block that the lane's run is in.
template <class P, class Scaled = Format> DEVICE float own_scale(const float* x) {
  constexpr int LANES = SCALE_BLOCK > 0 && SCALE_BLOCK <= P::DIM ? SCALE_BLOCK / P::RUN : P::LANES;
  const RoundedRun<P> run(x);
  float largest = 0;
  UNROLL for (int j = 0; j < P::RUN; ++j) largest = fmaxf(largest, fabsf(run.rounded[j]));
  if (Scaled::is_in_tail((P::FIRST_CHANNEL + P::channel()) / PIECE)) largest = 0;
  return Scaled::scale_for(group_max<LANES>(largest));
}

template <class P> DEVICE void store_in_cache(CacheRow row, const RoundedRun<P>& run, float scale) {
  const float* x = run.template to_become<CacheType>();
  UNROLL for (int i = 0; i < P::RUN / Format::BLOCK; ++i) {
    const int first = i * Format::BLOCK;
    if (P::has_piece(first / PIECE))
      Format::write(row, (P::FIRST_CHANNEL + P::channel()) / Format::BLOCK + i, x + first, scale);
  }
}

template <class P>
DEVICE void store_head(const PartParams& params, InputRow at, Place place, int head, const float* x, float scale) {
  const RoundedRun<P> run(x);
  char* out = address(params.out, at.outer, at.row, head);
  if constexpr (P::QUERY) {
    store_run<QueryType>(out, run, 1 / scale);
  } else {
    if (params.out.data) store_run<InputType>(out, run, 1);
    if (place.is_in(params.cache)) store_in_cache(place.row_of(params.cache, head), run, scale);
  }
}

// `warp` counts from the part's first.
template <class P> DEVICE void write_heads(const NewTokens& tokens, const PartParams& params, u32 warp) {
  constexpr bool SCALED = P::QUERY ? QueryType::BITS < 16 : Format::SCALED;
  const P part{static_cast<int>(warp % P::WARPS * WARP_HEADS)};
  const InputRow at = input_row(tokens, warp / P::WARPS);
  const auto scale_for = [&](int request, int pass) {
    const int head = P::QUERY ? part.head(pass) / GROUP : part.head(pass);
    return SCALED && part.has_head(pass) ? scale_of(params.scale, request, head) : 1;
  };

  // None of this depends on the look-ups, so it is on its way while they run.
  StoredRun<P> inputs[P::PASSES], biases[P::PASSES], weights;
  float scales[P::PASSES];
  UNROLL for (int pass = 0; pass < P::PASSES; ++pass) {
    const int head = part.head(pass);
    inputs[pass].read(address(params.in, at.outer, at.row, head), part.has_head(pass));
    biases[pass].read(address(params.bias, 0, 0, head), BIAS && params.bias.data && part.has_head(pass));
    scales[pass] = scale_for(0, pass);
  }
  weights.read(params.norm, QK_NORM && !P::VALUE);
  issue_loads_now();

  const Token token = read_token(tokens, at);
  if (!token.live) return;
  if (SCALED && params.scale.request != 0) {
    UNROLL for (int pass = 0; pass < P::PASSES; ++pass) scales[pass] = scale_for(token.request.index, pass);
  }
  const Place place = P::QUERY ? Place{} : place_of_token(tokens, token, params.cache);
  const Rotor<P> rotor(tokens, token);

  UNROLL for (int pass = 0; pass < P::PASSES; ++pass) {
    float x[P::RUN];
    UNROLL for (int j = 0; j < P::RUN; ++j) x[j] = BIAS ? inputs[pass][j] + biases[pass][j] : inputs[pass][j];
    if constexpr (QK_NORM && !P::VALUE) normalise<P>(x, weights);
    if constexpr (ROTATE && P::TAKES_ROPE) rotor.rotate(x);
    if constexpr (ROW_SCALES && !P::QUERY) scales[pass] = own_scale<P>(x);
    if (part.has_head(pass)) store_head<P>(params, at, place, part.head(pass), x, scales[pass]);
  }
}

// The parts' warps follow one another in the grid. This does the work if `warp` is one of this part's, and returns
// the index to try on the next part.
template <class P> DEVICE int write_part(const NewTokens& tokens, const PartParams& params, int warp) {
  if (static_cast<u32>(warp) < static_cast<u32>(params.warps)) write_heads<P>(tokens, params, warp);
  return warp - params.warps;
}
