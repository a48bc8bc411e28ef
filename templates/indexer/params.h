// The parameters of the indexer's two kernels, for one round of query tokens.
#pragma once
#include "cache/params.h"

// A warp scores 16 rows of the index cache at a time, and a block 128.
constexpr int WARP_INDEX_ROWS = 16, STEP_INDEX_ROWS = 128;

struct IndexerParams {
  NewTokens queries;
  int first_token, tokens;  // of this round
  int max_keys;             // that a request can have
  View q, weights;
  CacheParams cache;
  float* scores;  // [tokens, lists, list_scores]
  int list_scores;
  int tile_tokens, parts;  // so many blocks share the keys of each tile of tokens
  View selected, lens;     // int; `lens` may be null
};
