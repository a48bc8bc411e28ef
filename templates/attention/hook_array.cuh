// A run-time array as the user's expressions see it. 16-bit floats read as float.
#pragma once
#include "common/params.h"
#include "ptx/math.cuh"
#include "ptx/memory.cuh"

template <class T>
struct HookArray {
  const void* data;

  DEVICE auto operator[](i64 index) const {
    const T* element = static_cast<const T*>(data) + index;
    if constexpr (SAME<T, F16> || SAME<T, BF16>) {
      return to_float(load(element));
    } else if constexpr (SAME<T, F32>) {
      return load(element).value;
    } else if constexpr (SAME<T, Int8>) {
      return static_cast<signed char>(load(element).bits);
    } else {
      return load(element);
    }
  }
};
