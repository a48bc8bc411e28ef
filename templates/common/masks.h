// Parameters that hide keys, or change their logits.
#pragma once
#include "common/batch.h"

// Bit i * width + j of each request.
struct MaskBits {
  const unsigned char* data;
  const int* indptr;  // [requests + 1]
  int bytes;
};

// The lists of `select`. In both views, `row` steps between blocks of queries and `head` between lists.
struct Selection {
  View entries, lens;  // int; `lens` may be null
  long long stride;    // between the entries of a list, in bytes
  int rows;
};

constexpr int HOOK_RANK = 4;

struct HookData {
  const void* first;        // in memory
  unsigned long long last;  // its index in a flat array
  unsigned narrow_last;     // the same, or as near as 32 bits get
  unsigned origin;          // with strides: where the element with indices of 0 is
  unsigned last_of[HOOK_RANK];
  unsigned strides[HOOK_RANK];  // in elements; a negative one wraps around
};

struct HookInputs {
  HookData tensors[8];
  unsigned scalars[16];  // the bits of a float or an int
};

struct MaskParams {
  MaskBits bits;
  Selection selected;
  HookInputs hooks;
};

// `outer` steps between requests. A dimension that is broadcast has any size.
struct BiasParams : View {
  long long key;
  int tokens, keys;
  int vector_keys;  // so many of each row can be read 8 at a time
};
