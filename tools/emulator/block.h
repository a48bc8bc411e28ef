// The state of a running block: its threads, warps, barriers and shared memory.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "emulator/fiber.h"
#include "emulator/host/instructions.h"
#include "emulator/multiply.h"
#include "support/formatted.h"

namespace attnjit::emulator {

using emulated::Address;
using emulated::Word;

class Grid;
class Thread;
struct Block;

constexpr int warp_size = 32;
constexpr int warpgroup_size = 128;
constexpr int chunk_bytes = 16;  ///< The unit in which TMA and wgmma address shared memory.

/// Threads that sleep until something changes. Each checks its own condition again when it wakes.
class Sleepers {
 public:
  void add(Thread& thread) { threads_.push_back(&thread); }
  bool empty() const { return threads_.empty(); }
  void wake_all();

 private:
  std::vector<Thread*> threads_;
};

struct Warp {
  Block* block = nullptr;
  int first_thread = 0;
  std::uint32_t live = 0;   ///< Lanes that have not exited.
  std::uint32_t ready = 0;  ///< Lanes that can run.
  bool queued = false;      ///< The grid knows that it has such lanes.

  // The instruction at which lanes are gathering.
  std::uint32_t gathered = 0;
  const char* instruction = nullptr;
  void (*complete)(Warp&, Thread& last) = nullptr;
  std::array<const void*, warp_size> operands{};

  /// Two, because a lane may give to the next exchange while others still read this one.
  std::array<emulated::Exchange, 2> exchanges{};
  unsigned exchanges_done = 0;

  void wake(std::uint32_t lanes);
};

struct NamedBarrier {
  static constexpr int whole_block = -1;

  int threads = 0;  ///< That it waits for, or `whole_block`.
  std::uint32_t arrived_warps = 0;
  std::uint32_t waiting_warps = 0;
};

/// A TMA copy in flight, with the bytes that it will write.
struct BoxCopy {
  Address to = 0;
  std::vector<std::uint8_t> bytes;
};

struct MBarrier {
  int arrivals = 0;  ///< For each phase.
  int missing_arrivals = 0;
  int expected_bytes = 0;
  int issued_bytes = 0;
  unsigned phase = 0;
  std::vector<BoxCopy> boxes;
  std::vector<std::pair<Thread*, std::size_t>> copies;  ///< A thread, and how many of its cp.async copies must land.
  Sleepers sleepers;
};

/// The accumulator of a chain of products, as a row-major matrix.
using Accumulator = std::shared_ptr<std::vector<float>>;

/// A matrix operand of wgmma as it was at issue, and the address of each of its chunks if it is in shared memory.
struct Operand {
  std::vector<std::uint8_t> bytes;
  std::vector<Address> chunks;
};

/// A wgmma in flight.
struct Product {
  emulated::ProductOperands first{};  ///< As the first thread to issue it gave them.
  Operand a;
  Operand b;
  Accumulator d;
  int issued_by = 0;
  std::size_t groups_in_flight = 0;  ///< That the first thread to issue it had not waited for.
};

struct Warpgroup {
  std::deque<Product> products;
  std::size_t finished = 0;  ///< The number of the product at the front.
  Sleepers sleepers;
};

/// A GPU thread. Its instructions are defined in thread.cpp, mbarrier.cpp, copies.cpp and products.cpp.
class Thread final : public emulated::Instructions {
 public:
  Thread(Grid& grid, Block& block, int index);

  void trap(const char* reason) override;
  void yield() override;
  void check_bounds(const void* pointer, unsigned bytes, unsigned alignment, bool write) override;
  void check_global(const void* pointer, unsigned bytes, unsigned alignment, bool write) override;
  void check_atomic(const void* pointer, unsigned bytes) override;
  void* shared_pointer(Address address, unsigned bytes, unsigned alignment, bool write) override;
  Address shared_address(const void* pointer) override;
  void wait_for_previous_kernel() override;
  void acquire() override;
  const emulated::Exchange& exchange(const char* instruction, unsigned mask, unsigned long long value) override;
  void sync_block() override;
  void named_barrier(int id, int threads, bool wait) override;
  void set_registers(int count, bool grow) override;

  void mbarrier_init(Address barrier, int arrivals) override;
  void mbarrier_arrive(Address barrier, int expected_bytes) override;
  void mbarrier_arrive_after_copies(Address barrier) override;
  void mbarrier_wait(Address barrier, int parity) override;
  void fence_async_proxy() override;

  void copy_async(Address to, const void* from, unsigned bytes, bool live) override;
  void commit_copies() override;
  void wait_for_copies(int pending) override;
  void tma_load(Address to, const void* map, Address barrier, const int* coordinates) override;
  void bulk_load(Address to, const void* from, int bytes, Address barrier) override;

  void load_matrices(Word* to, Address row, bool transposed) override;
  void mma(emulated::Format format, float* d, const Word* a, const Word* b) override;
  void wgmma(const emulated::ProductOperands& operands) override;
  void wgmma_commit() override;
  void wgmma_wait(int pending) override;

  Block& block() const { return block_; }
  int index() const { return index_; }
  int lane() const { return index_ % warp_size; }
  Fiber& fiber() { return fiber_; }
  bool exited() const { return (warp_.live >> lane() & 1) == 0; }
  void wake() { warp_.wake(1U << lane()); }
  /// Called when the kernel returns.
  void exit();
  /// For a deadlock report.
  std::string describe_wait() const;

  template <class... Args>
  [[noreturn]] void fault(fmt::format_string<Args...> message, Args&&... args) const {
    raise(formatted(message, std::forward<Args>(args)...));
  }

 private:
  struct Copy {
    Address to;
    unsigned size;
    std::array<std::uint8_t, 16> bytes;
  };

  /// Registers that a product in flight owns.
  struct HeldAccumulator {
    float* d;
    int columns;
    Accumulator values;
    std::size_t last_product;
  };
  struct HeldOperand {
    const Word* a;
    std::array<Word, 4> values;
    std::size_t product;
  };

  [[noreturn]] void raise(const std::string& message) const;
  void require_hopper(const char* instruction) const;
  void sleep(const char* instruction);
  /// Waits for the warp's other lanes. The last to come runs `complete`, which wakes those that may go on.
  void gather(const char* instruction, const void* operands, void (*complete)(Warp&, Thread& last));
  void complete_gathering();
  void join_barrier(const char* instruction, int id, int threads, bool wait);

  MBarrier& find_mbarrier(Address barrier);
  void start_copy(BoxCopy box, Address barrier);
  void settle(MBarrier& barrier);
  void land_copies(std::size_t count);
  std::size_t copies_issued() const { return copies_landed_ + copies_.size(); }

  Operand read_operand(emulated::Descriptor descriptor, int rows, bool transposed);
  Product& join_product(const emulated::ProductOperands& operands);
  void finish_products(std::size_t count);
  void release_registers(std::size_t count);

  Grid& grid_;
  Block& block_;
  Warp& warp_;
  int index_;
  int registers_;
  bool waited_for_previous_ = false;
  const char* sleeps_in_ = "";
  Address sleeps_on_ = 0;  ///< The mbarrier, if it waits on one.
  int sleeps_at_ = -1;     ///< The named barrier, if it waits at one.

  std::vector<Copy> copies_;  ///< In flight.
  std::size_t copies_landed_ = 0;
  std::vector<std::size_t> copy_groups_;  ///< For each group in flight, the count of copies up to its end.

  std::size_t products_issued_ = 0;
  std::vector<std::size_t> product_groups_;
  std::vector<HeldAccumulator> held_accumulators_;
  std::vector<HeldOperand> held_operands_;

  Fiber fiber_;
};

struct Block {
  Block(Grid& owner, int block_index);
  Block(const Block&) = delete;

  std::uint8_t* shared(Address address) { return shared_base + (address - emulated::shared_base); }
  /// Notes a write that wgmma may not read until a `fence_async_proxy`.
  void mark_unfenced(Address address, unsigned bytes);
  /// Ends the barrier's round if all that it waits for have come.
  void release_if_complete(NamedBarrier& barrier);

  Grid& grid;
  int index;
  int live_threads;
  bool acquired = false;  ///< Whether a thread has called `load_acquiring`.

  std::vector<std::uint8_t> shared_storage;
  std::uint8_t* shared_base;
  unsigned shared_bytes;
  /// For each chunk, the value of `fences` + 1 at its last write outside the async proxy.
  std::vector<unsigned> written_before_fence;
  unsigned fences = 0;

  std::array<NamedBarrier, 16> named_barriers{};
  std::map<Address, MBarrier> mbarriers;
  int spare_registers = 0;
  Sleepers wanting_registers;

  std::vector<Warp> warps;
  std::vector<Warpgroup> warpgroups;
  std::deque<Thread> threads;
};

}  // namespace attnjit::emulator
