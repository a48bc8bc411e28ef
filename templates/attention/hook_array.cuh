// A run-time array as the user's expressions see it. 16-bit floats read as float, and an index outside it reads
// its last element.
#pragma once
#include "common/params.h"
#include "ptx/math.cuh"
#include "ptx/memory.cuh"

// NVRTC has no <math.h>.
#ifndef INFINITY
#define INFINITY INFINITE
#define NAN NOT_A_NUMBER
#endif

struct HookCall {
  const HookTensors& all;
  bool counts;  // whether the hook's result is used
};

template <class T> struct HookArray {
  const HookData& data;
  bool counts;

  template <class Index> DEVICE auto operator[](Index index) const {
    const u64 wide = static_cast<i64>(index);
    expect_in_bounds(!counts || wide <= data.last);
    const u64 inside = SAME<Index, int>   ? min(static_cast<u32>(index), data.narrow_last)
                       : wide < data.last ? wide
                                          : data.last;
    const T element = load(static_cast<const T*>(data.first) + inside);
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
