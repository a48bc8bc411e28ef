// The arguments of the kernels of an attention plan.
#pragma once
#include "common/tensor_map.h"
#include "common/work.h"

struct ScheduleParams {
  BatchParams batch;
  WorkHeader* header;
  WorkItem* wholes;              // [max_wholes]: the items before any is split
  ItemCost* costs;               // [max_wholes], scratch
  WorkItem* items[LISTS];        // [max_wholes + max_splits + blocks]
  WorkItem* split_items[LISTS];  // [max_splits]
  int most_tokens;               // that q can have, for each request if it is padded
  int max_wholes;
  int max_splits;
  int partial_rows;
  int blocks[LISTS];  // 0 for a kernel that is not launched
  int side_by_side;   // whether the two kernels share the GPU
  int forced_splits;  // 0 leaves it to the scheduler
};

// Where results go.
struct Outputs {
  View out;
  View lse;  // float; may be null
  Partials partials;
};

struct HookData {
  const void* first;
  unsigned long long last;  // its index
  unsigned narrow_last;     // the same, or as near as 32 bits get
};

struct HookTensors {
  HookData at[8];
};

struct AttentionParams {
  TensorMap k_map, v_map;  // [outer, head, row, channel], for kernels that load with TMA
  BatchParams batch;
  Sizes sizes;
  View q, q_tail;  // q_tail holds the channels from V_DIM on, with SHARED_KV
  CacheView k, v;
  CacheView k_block_scales, v_block_scales;
  Scale q_scale, k_scale, v_scale;
  const float* sinks;              // [heads]
  const float* slopes;             // [heads], or null for the default ones
  const unsigned char* mask_bits;  // bit i * width + j of each request
  const int* mask_indptr;          // [requests + 1]
  HookTensors tensors;
  Outputs outputs;
  const WorkList* list;
  unsigned* next_ticket;
  const WorkItem* items;
  int beside;  // whether this kernel starts while the prefill kernel runs
};

struct CombineParams {
  BatchParams batch;
  Outputs outputs;
  WorkHeader* header;
  const WorkItem* split_items[LISTS];
  int tokens;  // rows of `out`, for each request if it is padded
  int zero_padding;
};
