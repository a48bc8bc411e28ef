// The argument and the result of the `check` kernel.
#pragma once
#include "common/masks.h"

enum class FaultKind : int {
  none,
  live_requests,
  q_start,
  q_len,
  kv_start,
  kv_len,
  last_page_len,
  cache_row,
  page,
  v_page,
  mask_start,
  mask_room,
  mask_bytes,
  bias_tokens,
  bias_keys,
  list_rows,
  list_len,
  entry,
  repeated_entry
};

// A value that lies outside `least` to `most`.
struct Fault {
  FaultKind kind;
  int request;
  int entry;  // of the request's page table, or of a list
  int query, list;
  long long value, least, most;
};

struct CheckParams {
  BatchParams batch;
  Sizes sizes;
  int k_outer;  // pages, or rows of a linear cache
  int v_outer;
  Fault* fault;
  BiasParams bias;
  MaskParams mask;
};
