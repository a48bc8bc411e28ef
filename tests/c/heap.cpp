#include "c/heap.h"

#include <cstdlib>
#include <new>

attnjit::c_test::Heap& attnjit::c_test::heap() {
  thread_local Heap heap;
  return heap;
}

void* operator new(std::size_t bytes) {
  attnjit::c_test::Heap& heap = attnjit::c_test::heap();
  void* data = heap.allocations < heap.limit ? std::malloc(bytes) : nullptr;
  if (data == nullptr) throw std::bad_alloc();
  ++heap.allocations;
  return data;
}

void operator delete(void* data) noexcept { std::free(data); }
void operator delete(void* data, std::size_t) noexcept { std::free(data); }
