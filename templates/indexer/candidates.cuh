// The units that a query chooses from.
#pragma once
#include "cache/token.cuh"
#include "indexer/params.h"
#include "keys/query.cuh"

// The ReLU sum has a row of the index cache for each finished unit. The maximum has one for each key.
constexpr int ROW_KEYS = RELU_SUM ? SELECT_UNIT : 1;

// A list keeps its last entry for the unit that is unfinished, and so has no score.
constexpr int PICKS = ROW_KEYS > 1 ? SELECT_COUNT - 1 : SELECT_COUNT;

struct Candidates {
  Request request;
  int first_key, end_key;  // that the query sees

  DEVICE int first() const { return first_key / SELECT_UNIT; }
  DEVICE int end() const { return RELU_SUM ? end_key / SELECT_UNIT : ceil_div(end_key, SELECT_UNIT); }
  DEVICE int count() const { return end() - first(); }
  DEVICE bool has_unfinished_unit() const { return end_key % ROW_KEYS != 0; }
  DEVICE bool need_scores() const { return count() > PICKS; }
};

// All lanes of the warp ask for the same token. A padding row has no candidates.
DEVICE Candidates candidates_of(const IndexerParams& p, InputRow at) {
  Token token = read_token(p.queries, at);
  if (!token.live) return {};
  Request& request = token.request;
  request.kv_len = max(0, min(request.kv_len, MAX_KV_LEN));
  const int index = at.row - request.q_start;
  const KeySpan span = keys_of_query(p.queries.batch, request, index, position(p.queries.batch, request, index));
  const int first = max(span.begin, 0), end = min(span.end, p.max_keys);
  return first < end ? Candidates{request, first, end} : Candidates{};
}

DEVICE float* scores_of(const IndexerParams& p, int token, int list) {
  return p.scores + (i64{token} * SELECT_LISTS + list) * p.list_scores;
}
