// The argument and the result of the `check` kernel.
#pragma once
#include "common/batch.h"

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
  mask_bytes
};

// A value that lies outside `least` to `most`.
struct Fault {
  FaultKind kind;
  int request;
  int entry;  // of the request's page table
  long long value, least, most;
};

struct CheckParams {
  BatchParams batch;
  const int* mask_indptr;
  Sizes sizes;
  int k_outer;  // pages, or rows of a linear cache
  int v_outer;
  Fault* fault;
};
