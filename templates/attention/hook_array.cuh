// A run-time array as the user's expressions see it. 16-bit floats read as float, and an index outside it reads
// its last element.
#pragma once
#include "common/masks.h"
#include "ptx/math.cuh"
#include "ptx/memory.cuh"

// NVRTC has no <math.h>.
#ifndef INFINITY
#define INFINITY INFINITE
#define NAN NOT_A_NUMBER
#endif

struct HookCall {
  const HookInputs& inputs;
  const Request& request;
  int q_index;
  bool counts;  // whether the hook's result is used

  DEVICE float float_at(int scalar) const { return __uint_as_float(inputs.scalars[scalar]); }
  DEVICE int int_at(int scalar) const { return inputs.scalars[scalar]; }
};

// With a RANK of 0 it is flat, and takes `[index]`. Otherwise it has strides, and takes `(index, ...)`.
template <class T, int RANK> struct HookArray {
  const HookData& data;
  bool counts;

  template <class Index> DEVICE auto operator[](Index index) const {
    static_assert(RANK == 0 * sizeof index, "a tensor with a rank is indexed as name(i, j)");
    return read(inside(index, data.last, data.narrow_last));
  }

  template <class... Indices> DEVICE auto operator()(Indices... indices) const {
    static_assert(sizeof...(indices) == RANK, "a tensor takes as many indices as the rank that the spec gives it");
    u32 offset = data.origin;  // with 64 bits, the addresses of a tile's scores would spill
    int axis = 0;
    ((offset += inside(indices, data.last_of[axis], data.last_of[axis]) * data.strides[axis], ++axis), ...);
    return read(offset);
  }

  template <class Index> DEVICE u64 inside(Index index, u64 last, u32 narrow_last) const {
    const u64 wide = static_cast<i64>(index);
    expect_in_bounds(!counts || wide <= last);
    return SAME<Index, int> ? min(static_cast<u32>(index), narrow_last) : wide < last ? wide : last;
  }

  DEVICE auto read(u64 offset) const {
    const T element = load(static_cast<const T*>(data.first) + offset);
    if constexpr (SAME<T, F16> || SAME<T, BF16>) {
      return to_float(element);
    } else if constexpr (SAME<T, F32>) {
      return element.value;
    } else if constexpr (SAME<T, Int8>) {
      return static_cast<signed char>(element.bits);
    } else {
      return element;
    }
  }
};
