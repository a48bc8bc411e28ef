// The arguments of the kernels of an attention plan.
#pragma once
#include "common/masks.h"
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
  int blocks[LISTS];      // 0 for a kernel that is not launched
  int side_by_side;       // whether the two kernels share the GPU
  int forced_splits;      // 0 leaves it to the scheduler
  WorkItem* empty_items;  // [max_wholes]
  StepLists step_lists;
  int after_survey;        // whether the items have been cut already, and their steps listed
  int copy_room;           // in tiles; 0 if the copy's kernels are not launched
  WorkItem* copied_tiles;  // [copy_room]
  Member* members;         // [max_members]
  int max_members;
};

struct SurveyParams {
  BatchParams batch;
  const ItemCount* count;
  WorkItem* wholes;
  const ItemCost* costs;
  StepLists step_lists;
  MaskParams mask;
};

// Where results go.
struct Outputs {
  View out;
  View lse;  // float; may be null
  Partials partials;
};

struct AttentionParams {
  TensorMap k_map, v_map;  // [outer, head, row, channel], for kernels that load with TMA
  BatchParams batch;
  Sizes sizes;
  View q, q_tail;  // q_tail holds the channels from V_DIM on, with SHARED_KV
  CacheView k, v;
  CacheView k_block_scales, v_block_scales;
  Scale q_scale, k_scale, v_scale;
  Outputs outputs;
  const WorkList* list;
  unsigned* next_ticket;
  const WorkItem* items;
  int beside;          // whether this kernel starts while the prefill kernel runs
  const float* sinks;  // [heads]
  Scale slopes;        // null for the default ones
  const WorkItem* empty_items;
  StepLists step_lists;
  BiasParams bias;
  MaskParams mask;
  CacheView k_tail;
  char* copy;  // of prefill's keys: [tiles, KV_HEADS], each a tile of K and one of V
  const Member* members;
  float* chain_totals;  // as those of `Partials`
};

struct CombineParams {
  BatchParams batch;
  Outputs outputs;
  WorkHeader* header;
  const WorkItem* split_items[LISTS];
  int tokens;  // rows of `out`, for each request if it is padded
  int zero_padding;
  const WorkItem* wholes;
  const Member* members;
};
