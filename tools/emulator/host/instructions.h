// What a kernel, compiled for the host, may ask of the emulator. Both sides compile this file.
#pragma once

namespace emulated {

using Address = unsigned;  // in shared memory
using Word = unsigned;
using Descriptor = unsigned long long;

// The address of the first byte of dynamic shared memory. It is not 0, so that an offset does not pass for an address.
constexpr Address shared_base = 1024;

struct Index {
  unsigned x, y, z;
};

enum class Format { f16, bf16, e4m3 };

// What the lanes of a warp gave to one shuffle, vote or reduction.
struct Exchange {
  unsigned long long values[32];
  unsigned lanes;  // those that have not exited
};

// One thread's operands of a wgmma.
struct ProductOperands {
  Format format;
  bool b_transposed;
  bool accumulate;
  int columns;
  float* d;
  const Word* a_registers;  // or null, and then `a` counts
  Descriptor a;
  Descriptor b;
};

// The running GPU thread. A call may let other threads run before it returns, and does not return from a fault.
class Instructions {
 public:
  int line = 0;  // of the instruction being run, in the kernel's source

  virtual void trap(const char* reason) = 0;
  virtual void yield() = 0;

  virtual void check_bounds(const void* pointer, unsigned bytes, unsigned alignment, bool write) = 0;
  // Also checks that the thread has waited for the previous kernel, or done what replaces that.
  virtual void check_global(const void* pointer, unsigned bytes, unsigned alignment, bool write) = 0;
  virtual void check_atomic(const void* pointer, unsigned bytes) = 0;
  virtual void* shared_pointer(Address address, unsigned bytes, unsigned alignment, bool write) = 0;
  virtual Address shared_address(const void* pointer) = 0;
  virtual void wait_for_previous_kernel() = 0;
  virtual void acquire() = 0;

  virtual const Exchange& exchange(const char* instruction, unsigned mask, unsigned long long value) = 0;
  virtual void sync_block() = 0;
  virtual void named_barrier(int id, int threads, bool wait) = 0;
  virtual void set_registers(int count, bool grow) = 0;

  virtual void mbarrier_init(Address barrier, int arrivals) = 0;
  virtual void mbarrier_arrive(Address barrier, int expected_bytes) = 0;
  virtual void mbarrier_arrive_after_copies(Address barrier) = 0;
  virtual void mbarrier_wait(Address barrier, int parity) = 0;
  virtual void fence_async_proxy() = 0;

  virtual void copy_async(Address to, const void* from, unsigned bytes, bool live) = 0;
  virtual void commit_copies() = 0;
  virtual void wait_for_copies(int pending) = 0;
  virtual void tma_load(Address to, const void* map, Address barrier, const int* coordinates) = 0;
  virtual void bulk_load(Address to, const void* from, int bytes, Address barrier) = 0;

  virtual void load_matrices(Word* to, Address row, bool transposed) = 0;
  virtual void mma(Format format, float* d, const Word* a, const Word* b) = 0;
  virtual void wgmma(const ProductOperands& operands) = 0;
  virtual void wgmma_commit() = 0;
  virtual void wgmma_wait(int pending) = 0;

 protected:
  ~Instructions() = default;
};

// Which thread a kernel's code is running as. The emulator sets it whenever it switches threads.
struct Running {
  Instructions* thread;
  Index thread_index, block_index, block_size, grid_size;
};

}  // namespace emulated
