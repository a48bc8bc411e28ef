// The workspace: what `schedule` writes and the attention kernels read.
#pragma once
#include "common/batch.h"

// The keys from `begin` to `end - 1`, and the sink tokens from `floor` on.
struct KeySpan {
  int floor, begin, end;
};

// The steps of an item, numbered from `begin` to `end - 1`. The Walk says which keys each has, and uses the rest.
struct Steps {
  int begin, end;
  int origin, gap;             // the key that tile 0 starts at, and the tiles between the sink tokens and the window
  int plain_begin, plain_end;  // the tiles or keys that the built-in masks show to all of the item's rows
  int list, shift;             // where a survey has listed the steps, 2^shift of them in each record
};

constexpr int NO_MORE_WORK = -1;

// The `kv_len` of a request whose keys reach past their table or tensor. It reads none, and its rows become NaN.
constexpr int OVERRUN = -1;

// Some query rows of one request, against some of its key tiles. A row is a (token, head in the group) pair.
struct alignas(16) WorkItem {
  Request request;
  KeySpan live;         // has all that the rows may see; other keys may hold anything
  int first_row, rows;  // no rows if q lacks them, and NO_MORE_WORK after the last item
  int kv_head;          // set when the item is drawn: one entry of a list serves every KV head
  Steps steps;
  int split, splits;  // which part of the rows' keys this is
  int partial_row;    // if split, where the partial results start, as [kv_head][split][row]
  int link;           // see below
};

// `link` is 0, but for three kinds of item:
// - Prefill over a copy: the request's first tile in it.
// - Decode with shared keys: 1 + the request's first Member, or SHARED_ITEM for the item that has those keys.
// - A split in a chain: the next one's entry in the list, or CHAIN_END.
constexpr int SHARED_ITEM = -1, CHAIN_END = -1;

// A query token whose first keys are taken by an item that it shares with other requests.
struct alignas(16) Member {
  int request, token;  // where it lies in q
  int whole, row;      // that item, and the token's first row in it
};

// Short requests go to the decode kernel, and the others to the prefill kernel.
constexpr int PREFILL_LIST = 0, DECODE_LIST = 1, LISTS = 2;

struct WorkList {
  int items;
  int section_heads;  // the list is run through once for each group of this many KV heads
  int workers;        // the blocks that take part
  int split_items;    // entries in the list of what to combine
  int split_rows;     // the most rows of any such entry
  int empty_items;    // entries in the list of rows that see no key
};

struct ItemCount {
  int wholes;
  int prefill_steps;  // the live keys of all prefill requests, in steps
  int copied_tiles;
  int members;
};

struct alignas(16) WorkHeader {
  WorkList lists[LISTS];
  WorkList copied_tiles, copied_list;  // where keys are copied, prefill's items are in the second
  ItemCount count;
  int live_requests;
  int token_begin, token_end;   // the tokens of a ragged batch that belong to a request
  unsigned next_ticket[LISTS];  // 0 between runs
};

// What the scheduler notes of an item before it splits and sorts them.
struct alignas(16) ItemCost {
  int list, steps, rows;
  int steps_before;  // the keys of all earlier prefill requests, in tiles, or ALWAYS_PARTIAL
};

constexpr int ALWAYS_PARTIAL = -1;  // for a decode item with shared keys, whose result is partial even if it is whole

// What a survey writes for each whole item, and for each of its lists in `selected`: the number of steps, and then a
// record for each.
struct StepLists {
  int* data;
  int room;  // for the records of one list
};

// The results of split items so far, in fp32. Shift and sum stay apart: their lse would lose bits at large logits.
struct Partials {
  float* out;     // [rows, V_DIM], not yet divided by the sum
  float* totals;  // [rows, 2]: the softmax's shift and sum
};

// Under `batch_invariant`, only requests of a few tokens are split, by a rule that looks at no other request.
// Where their partial results lack room, one block takes an item's splits as a chain, and joins each to those before.
constexpr int INVARIANT_TOKENS = 4, INVARIANT_SPLITS = 8;
