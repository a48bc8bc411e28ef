// Addressing a tensor's rows. Every product is 64 bits wide.
#pragma once
#include "common/batch.h"
#include "ptx/memory.cuh"

template <class T = char> DEVICE T* address(const View& view, int outer, int row, int head) {
  return reinterpret_cast<T*>(view.data + outer * view.outer + row * view.row + head * view.head);
}

DEVICE float scale_of(const Scale& scale, int request, int head) {
  return scale.data ? load(scale.data + (request * scale.request + head * scale.head)) : 1.0f;
}
