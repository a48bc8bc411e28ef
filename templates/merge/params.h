// The parameters of the merge operation.
#pragma once
#include "common/batch.h"

struct PartialViews {
  View out;  // [outer, row, head, channels]
  View lse;  // float
};

struct MergePartsParams {
  int rows;       // (token, head) pairs
  int max_q_len;  // tokens for each outer index
  int count;
  PartialViews merged;  // its `lse` may be null
  PartialViews parts[16];
};
