// The caller's mask bits, as a tile's scores need them.
#pragma once
#include "attention/fragment.cuh"
#include "attention/item.cuh"
#include "keys/bits.cuh"

// For a thread's two rows.
struct CustomMask {
  static_assert(!CUSTOM_MASK || KEYS <= 128, "a quad holds one row's bits for a tile");
  int start;  // the request's first byte
  MaskWord words[2];

  // Each lane of a quad takes the next 32 keys.
  DEVICE void fetch(const AttentionParams& p, const Request& request, const QueryRow (&row)[2], int first_key) {
    words[0] = words[1] = {};
    if (start < 0) return;
    UNROLL for (int r = 0; r < 2; ++r) {
      words[r] = load_mask_word(p.mask.bits.data + start, request, row[r].token, first_key + 32 * quad_lane());
    }
  }

  DEVICE bool hides_any() const { return __any_sync(ALL_LANES, (words[0].joined() & words[1].joined()) != ~0u); }

  // A bit for each of the thread's first COUNT values in row r, up to 32.
  template <int COUNT> DEVICE u32 shown(int r) const {
    u32 bits = 0;
    UNROLL for (int w = 0; w < ceil_div(COUNT, 8); ++w) {
      const u32 pairs = __shfl_sync(ALL_LANES, words[r].joined(), w, 4) >> 2 * quad_lane() & 0x03030303;
      bits = permute_bytes(bits, pairs * 0x01041040, 0x3210 | 7 << 4 * w);  // the product's top byte has all four
    }
    return bits;
  }
};
