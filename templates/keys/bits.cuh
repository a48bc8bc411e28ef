// The caller's packed mask: a bit for each query token and key.
#pragma once
#include "common/masks.h"
#include "ptx/memory.cuh"

// 32 bits of the mask, which start within `low`. Joining them waits for their loads, so it is left until their use.
struct MaskWord {
  u32 low, high, shift;

  DEVICE u32 joined() const { return __funnelshift_r(low, high, shift); }
};

// The request's first byte of the mask, or -1 if its bits would reach outside.
DEVICE int first_mask_byte(const MaskBits& mask, const Request& request) {
  const int start = load(mask.indptr + request.index);
  const i64 bits = i64{request.q_len} * (TAIL_MASK ? request.q_len : request.kv_len);
  return bits == 0 ? 0 : start >= 0 && bits <= 8 * (i64{mask.bytes} - start) ? start : -1;
}

// The bits of one token for 32 keys.
DEVICE MaskWord load_mask_word(const u8* bits, const Request& request, int token, int first_key) {
  const int width = TAIL_MASK ? request.q_len : request.kv_len;
  const int column = first_key - (request.kv_len - width);
  if (TAIL_MASK && column <= -32) return {~0u};

  // Rows do not start at a byte. Only bytes that hold a bit of this row are read.
  const i64 row_start = i64{token} * width;
  const u8* bytes = bits + (row_start >> 3);
  const int first_bit = static_cast<int>(row_start & 7) + column;
  if (column >= 24 && column + 64 <= width) {  // two aligned words then lie within the row
    const u8* first = bytes + (first_bit >> 3);
    const u32 misaligned = reinterpret_cast<u64>(first) % 4;
    const u32* aligned = reinterpret_cast<const u32*>(first - misaligned);
    return {load(aligned), load(aligned + 1), 8 * misaligned + (first_bit & 7)};
  }
  const u32 row_bytes = width > 0 ? ceil_div(static_cast<int>(row_start & 7) + width, 8) : 0;
  u32 words[2] = {0, 0};
  UNROLL for (int i = 0; i < 5; ++i) {
    const int byte = (first_bit >> 3) + i;
    if (static_cast<u32>(byte) < row_bytes) words[i / 4] |= u32{load(bytes + byte)} << i % 4 * 8;
  }
  const u32 before_tail = TAIL_MASK && column < 0 ? ~(~0u << -column) : 0;
  return {__funnelshift_r(words[0], words[1], first_bit & 7) | before_tail};
}
