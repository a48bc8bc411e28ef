// The parameters of PagedCache's kernels.
// The host compiles this file too. These kernels are in no bundle, so it is no part of the kernel ABI.
#pragma once

// Where one request of a step finds its page ids.
struct ListedRow {
  int slot;        // its row of `known`
  int known_end;   // the entries that this row holds already
  int fresh_at;    // where the others are in `fresh`
  int passed_end;  // the entries from `sink_pages` to this one are -1
};

struct ListParams {
  const ListedRow* rows;  // [requests]
  const int* indptr;      // [requests + 1]
  const int* fresh;
  int* known;    // [slots, max_pages]
  int* indices;  // [entries]
  int requests;
  int entries;
  int max_pages;
  int sink_pages;
};

// Some bytes of every row of one tensor. A page is [runs, rows, run_bytes], so a row is one run in NHD, and has a run
// for each head in HND.
struct Slice {
  char* data;
  long long page_stride;
  long long run_bytes;
  long long begin, end;  // among the bytes of a row
  int unit;              // 16, 4 or 1: it divides all of the above
};

struct RowPlace {
  int page, row;
};

struct RowMove {
  RowPlace from, to;
};

// A chain's moves are made in order. No chain writes a row that another touches.
struct MoveParams {
  const Slice* slices;
  const RowMove* moves;
  const int* chains;  // [chains + 1] offsets into `moves`
  int slice_count;
  int rows;  // in each page
};
