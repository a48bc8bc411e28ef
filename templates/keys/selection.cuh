// The caller's lists of units, which may hold anything.
#pragma once
#include "common/address.cuh"
#include "common/masks.h"

struct UnitList {
  const char* entries;
  i64 stride;
  int given;  // its length as the caller has it, and 0 if `selected` lacks the list

  DEVICE static u32 row_of(const Request& request, int token) {
    return SELECT_QUERIES > 1 ? token / max(SELECT_QUERIES, 1) : static_cast<u32>(request.q_start) + token;
  }

  DEVICE static const char* start(const Selection& selected, const Request& request, int token, int list) {
    return address(selected.entries, request.index, row_of(request, token), list);
  }

  DEVICE static UnitList of(const Selection& selected, const Request& request, int token, int list) {
    const u32 row = row_of(request, token);
    if (row >= static_cast<u32>(selected.rows)) return {};
    return {start(selected, request, token, list), selected.stride,
            selected.lens.data ? load(address<int>(selected.lens, request.index, row, list)) : SELECT_COUNT};
  }

  DEVICE int length() const { return max(0, min(given, SELECT_COUNT)); }
  DEVICE int at(int index) const { return load(reinterpret_cast<const int*>(entries + index * stride)); }
};

DEVICE int units_of(const Request& request) { return ceil_div(max(request.kv_len, 0), max(SELECT_UNIT, 1)); }
