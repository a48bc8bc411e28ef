// One row of a cache write's inputs: whether it is a token, at what position, and where it goes.
#pragma once
#include "cache/lookup.cuh"

// Where a token is in the inputs. `outer` is its request in a padded batch, and otherwise 0.
struct InputRow {
  int outer, row;
};

DEVICE InputRow input_row(const NewTokens& tokens, u32 index) {
  if (tokens.max_q_len == 0) return {0, static_cast<int>(index)};
  return {static_cast<int>(index / tokens.max_q_len), static_cast<int>(index % tokens.max_q_len)};
}

struct Token {
  bool live;
  Request request;
  int key;
  int slot;
  int position[3];  // They differ only with M-RoPE.
};

// All lanes of the warp ask for the same row.
DEVICE Token read_token(const NewTokens& tokens, InputRow at) {
  const BatchParams& batch = tokens.batch;
  Token token{true};
  if (tokens.slots.data) token.slot = load(address<int>(tokens.slots, at.outer, at.row, 0));
  if (tokens.positions.data) {
    UNROLL for (int axis = 0; axis < (MROPE ? 3 : 1); ++axis) {
      token.position[axis] = load(address<int>(tokens.positions, at.outer, at.row, axis));
    }
  }
  if (tokens.max_q_len > 0) {
    token.request = read_keys(batch, at.outer);
    token.request.q_len = load(batch.q_lens + at.outer);
    token.live = (at.outer < count_live(batch)) & (at.row < token.request.q_len);
  } else if (tokens.offsets.data) {
    const Owner owner = find_owner<32>(batch, tokens.offsets, at.row);
    token.request = owner.request;
    token.live = owner.found;
    if (batch.q_lens && owner.found) {
      token.request.q_len = min(token.request.q_len, load(batch.q_lens + token.request.index));
      token.live = at.row - token.request.q_start < token.request.q_len;
    }
  }
  token.live &= token.slot >= 0;
  if (token.live) token.key = causal_position(token.request, at.row - token.request.q_start);
  if (!tokens.positions.data) token.position[0] = token.position[1] = token.position[2] = token.key;
  return token;
}

DEVICE Place place_of_token(const NewTokens& tokens, const Token& token, const CacheParams& cache) {
  return tokens.slots.data ? place_of_slot(cache, token.slot)
                           : place_of_key(tokens.batch, cache, token.request, token.key);
}
