// Parameters that describe tensors and a batch.
#pragma once

// Rows of channels. Strides are in bytes, and 0 for a dimension that the tensor lacks.
struct View {
  char* data;
  long long outer;  // between pages, rows of a linear cache, or padded requests
  long long row;    // between tokens
  long long head;
};

// K, V or their block scales. `pages` is the size of the outer dimension, and 1 for contiguous keys.
struct CacheView : View {
  unsigned pages;
};

// A factor for each request and head. Strides are in elements, and may be 0. Null means 1.
struct Scale {
  const float* data;
  int request, head;
};

// The caller's index arrays. Those of the forms that are not in use are null.
struct BatchParams {
  const int* q_indptr;       // [requests + 1]
  const int* q_lens;         // [requests]; beside q_indptr, the part of each request that is used
  const int* kv_lens;        // [requests]; likewise beside kv_indptr
  const int* kv_indptr;      // [requests + 1]
  const int* page_indptr;    // [requests + 1]
  const int* last_page_len;  // [requests]
  const int* cache_rows;     // [requests]
  const int* live_requests;  // [1]
  const int* k_table;        // page ids: a block table or CSR indices
  const int* v_table;        // the same, unless V has its own
  int table_stride;          // between the rows of a block table
  int table_entries;         // of one row of a block table, or of a whole CSR table
  int requests;
  int position_rows, range_rows;  // of the next two, for each request if it is padded
  View q_positions, key_ranges;   // int; `head` steps from a range's first key to its end
};

// The sizes of a run's tensors. `schedule` does not know them, so each item is held against them when it is drawn.
struct Sizes {
  int tokens;   // rows of q and out, for each request if they are padded
  int kv_rows;  // of contiguous KV, or of one row of a linear cache
};

// One request, whatever form its batch came in.
struct Request {
  int index;
  int q_start;  // its first token in a ragged tensor, and 0 in a padded one
  int q_len;
  int kv_len;
  int kv_start;  // its first entry of the page table, or its first row of contiguous KV
  int kv_outer;  // its row of a linear cache
};
