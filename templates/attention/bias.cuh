// The caller's additive bias. A thread reads 8 adjacent keys at once, and its quad then deals them out.
#pragma once
#include "attention/fragment.cuh"
#include "attention/item.cuh"
#include "formats/pieces.cuh"

constexpr int BIAS_BYTES = BiasType::BITS / 8;

// Whether a step's part of each row is adjacent and aligned.
DEVICE bool has_vectors(const BiasParams& bias, const Request& request, int first_key) {
  return request.kv_len > 0 && min(first_key + KEYS, request.kv_len) <= bias.vector_keys;
}

// For a thread's two rows. What it holds for keys past the request's last is of no account, as the masks hide them.
class Bias {
 public:
  DEVICE void set_row(const BiasParams& bias, const Request& request, int r, QueryRow row) {
    rows[r] = address(bias, request.index, min(row.token, bias.tokens - 1), row.head);
  }

  DEVICE void fetch(const BiasParams& bias, const Request& request, int first_key) {
    const int own_key = first_key + PIECE * quad_lane();
    if (__builtin_expect(has_vectors(bias, request, first_key), true)) {
      UNROLL for (int i = 0; i < PIECES; ++i) {
        const u32 piece = static_cast<u32>(min(own_key + 32 * i, bias.vector_keys - PIECE)) / PIECE;
        UNROLL for (int r = 0; r < 2; ++r) held[r][i] = load(reinterpret_cast<const Piece<BiasType>*>(rows[r]) + piece);
      }
    } else {
      fetch_singly(bias.key, own_key, request.kv_len);
    }
  }

  // Each score becomes `score * factor + bias`, in base 2.
  template <int N> DEVICE void add(float (&scores)[N], float factor) const {
    UNROLL for (int r = 0; r < 2; ++r) {
      Piece<BiasType> own;
      UNROLL for (int c = 0; c < N / 2; ++c) {
        if (c % PIECE == 0) own = dealt(held[r][c / PIECE]);
        float& x = scores[fragment_index(r, c)];
        x = fmaf(element<BiasType>(own, c % PIECE), LOG2_E, x * (factor * LOG2_E));
      }
    }
  }

 private:
  static constexpr int PIECES = ceil_div(KEYS, 32);
  static constexpr int PAIR_WORDS = BIAS_BYTES / 2;

  DEVICE void fetch_singly(i64 stride, int own_key, int kv_len) {
    UNROLL for (int i = 0; i < 2 * PIECES; ++i) {
      Piece<BiasType>& piece = held[i % 2][i / 2] = {};
      UNROLL for (int j = 0; j < PIECE; ++j) {
        const int key = own_key + i / 2 * 32 + j;
        if (key < kv_len)
          piece.at[j * BIAS_BYTES / 4] |= code_at(rows[i % 2] + key * stride) << j * BiasType::BITS % 32;
      }
    }
  }

  DEVICE static u32 code_at(const char* from) {
    if constexpr (SAME<BiasType, F32>) return load(reinterpret_cast<const u32*>(from));
    return load(reinterpret_cast<const u16*>(from));
  }

  // Lane i gets pair i of every lane's piece, which is the order of a thread's scores.
  DEVICE static Piece<BiasType> dealt(Piece<BiasType> piece) {
    UNROLL for (int half = 0; half < PAIR_WORDS; ++half) {
      u32 words[4];
      UNROLL for (int i = 0; i < 4; ++i) words[i] = piece.at[PAIR_WORDS * i + half];
      transpose_in_quad(words);
      UNROLL for (int i = 0; i < 4; ++i) piece.at[PAIR_WORDS * i + half] = words[i];
    }
    return piece;
  }

  const char* rows[2];
  Piece<BiasType> held[2][PIECES];
};
