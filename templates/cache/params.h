// The parameters of the cache operations.
// An int64 index is read by its low half, so both widths are ints at some stride.
#pragma once
#include "common/batch.h"

struct IndexArray {
  const int* data;
  int stride;
};

// K or V of a cache. Nothing outside its pages and `rows` is touched, whatever the indices say.
struct CacheParams {
  CacheView values;
  CacheView block_scales;
  const int* table;  // the batch's k_table or v_table
  int rows;          // tokens in each page
  CacheView tail;
};

enum class TableType { f32, f16, bf16 };

// Where the new tokens belong.
struct NewTokens {
  BatchParams batch;   // has no requests if the slots say it all
  IndexArray offsets;  // [requests + 1], if the batch is ragged
  int max_q_len;       // if it is padded, and otherwise 0
  View slots;          // int, or null
  View positions;      // int, or null; `head` steps between the three of M-RoPE
  View rope_table;     // `outer` steps between positions, `row` between pairs, `head` from cos to sin
  int rope_positions;
  TableType rope_type;
};

// Q, K or V on its way through a cache write. What is not in use is null.
struct PartParams {
  int warps;
  View in;
  View bias;
  const char* norm;  // [channels]
  Scale scale;
  View out;  // shaped like `in`
  CacheParams cache;
};

struct AppendParams {
  NewTokens tokens;
  PartParams k, v, q;
};

struct MlaAppendParams {
  NewTokens tokens;
  PartParams k_rope, latent, q_rope, q_latent;
};

struct GatherParams {
  BatchParams batch;
  IndexArray offsets;  // [requests + 1]
  IndexArray starts;   // [requests], or null
  CacheParams cache;
  Scale scale;
  View out;
  int rows;
};

struct ExpandSource {
  int warps;
  View k_nope, k_rope, v;
  int nope_bytes;
  IndexArray offsets;  // [requests + 1], or null if the set is left out
};

struct ExpandParams {
  BatchParams batch;
  ExpandSource cached, fresh;
  CacheParams k, v;
};
