// The built-in masks, as the span of keys that they show.
#pragma once
#include "common/types.cuh"
#include "common/work.h"

constexpr bool FOLLOWS_POSITIONS = WINDOW > 0 || WINDOW_AHEAD > 0 || CHUNK > 0;
constexpr bool HIDES_EARLY_KEYS = WINDOW > 0 || CHUNK > 0 || RANGE || SELECT;
constexpr bool HIDES_SINK_TOKENS = CHUNK > 0 || RANGE || SELECT;

DEVICE int chunk_start(int position) { return max(position, 0) / max(CHUNK, 1) * CHUNK; }

// The keys that a query sees. With the two ends of a run of queries it gives what any of them sees, and with those
// ends swapped what all of them see.
DEVICE KeySpan visible_keys(int kv_len, int first_position, int last_position, int last_causal_position) {
  KeySpan span{0, 0, kv_len};
  if constexpr (CAUSAL) span.end = last_causal_position + 1;
  if constexpr (CHUNK > 0) {
    span.floor = span.begin = chunk_start(first_position);
    span.end = min(span.end, last_position < 0 ? 0 : chunk_start(last_position) + CHUNK);
  }
  if constexpr (WINDOW > 0) span.begin = max(span.begin, first_position - WINDOW + 1);
  if constexpr (WINDOW_AHEAD > 0) span.end = min(span.end, min(last_position, MAX_KV_LEN) + WINDOW_AHEAD);
  return span;
}

// The part of a span from `first` to `end - 1`.
DEVICE KeySpan narrowed(const KeySpan& span, int first, int end) {
  return {max(span.floor, first), max(span.begin, first), min(span.end, end)};
}

// Which of some keys the span holds, as bits. `below(bound)` gives the bits of those that are below a bound.
template <class Below> DEVICE u32 held_keys(const KeySpan& span, Below below) {
  if constexpr (!HIDES_EARLY_KEYS) return below(span.end);
  u32 started = ~below(span.begin);
  if constexpr (SINK_TOKENS > 0) started |= below(SINK_TOKENS) & (HIDES_SINK_TOKENS ? ~below(span.floor) : ~0u);
  return started & below(span.end);
}

DEVICE bool holds(const KeySpan& span, int key) {
  return held_keys(span, [&](int bound) { return key < bound ? 1u : 0u; });
}

// Whether the span holds any key from `first` to `first + count - 1`.
DEVICE bool holds_any(const KeySpan& span, int first, int count) {
  if constexpr (!HIDES_EARLY_KEYS) return first < min(first + count, span.end);
  const int end = min(first + count, span.end);
  return max(first, span.begin) < end || (SINK_TOKENS > 0 && max(first, span.floor) < min(end, SINK_TOKENS));
}

// Some key of the span, if it has any.
DEVICE int any_key_of(const KeySpan& span) {
  if (SINK_TOKENS > 0 && !holds(span, span.end - 1)) return span.floor;
  return span.end - 1;
}
