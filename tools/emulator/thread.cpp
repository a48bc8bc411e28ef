// A thread's faults, memory checks, warp exchanges and named barriers.
#include <algorithm>
#include <bit>
#include <cstring>

#include "attnjit/error.h"
#include "emulator/grid.h"
#include "support/formatted.h"

namespace attnjit::emulator {
namespace {

// What ptxas gives a kernel that uses setmaxnreg: all that its launch bounds allow.
int registers_at_launch(const detail::LaunchRecord& record) {
  return std::min(65536 / (record.threads * record.blocks_per_sm) / 8 * 8, 256);
}

struct BarrierOperands {
  int id;
  int threads;
  bool wait;
};

}  // namespace

Thread::Thread(Grid& grid, Block& block, int index)
    : grid_(grid),
      block_(block),
      warp_(block.warps[index / warp_size]),
      index_(index),
      registers_(registers_at_launch(grid.record)) {}

void Thread::raise(const std::string& message) const {
  throw Error(ErrorCode::device_failed,
              formatted("{}.cu:{}: block {}, thread {}: {}", grid_.record.name, line, block_.index, index_, message));
}

void Thread::trap(const char* reason) { raise(reason); }

void Thread::require_hopper(const char* instruction) const {
  if (grid_.options.arch != Arch::sm_90a) fault("{} needs sm_90a", instruction);
}

void Thread::sleep(const char* instruction) {
  sleeps_in_ = instruction;
  grid_.suspend(*this);
}

void Thread::yield() {
  wake();
  grid_.end_turn();
  sleep("an atomic");
}

void Thread::exit() {
  if (!held_accumulators_.empty()) fault("exits with a wgmma in flight");
  warp_.live &= ~(1U << lane());
  --block_.live_threads;
  if (warp_.live == 0) {
    block_.release_if_complete(block_.named_barriers[0]);
  } else if (warp_.gathered == warp_.live) {
    complete_gathering();
  }
}

std::string Thread::describe_wait() const {
  if (exited()) return "exited";
  std::string place = formatted("{} at line {}", sleeps_in_, line);
  if ((warp_.gathered >> lane() & 1) != 0) return place + ", for the other lanes of the warp";
  if (sleeps_on_ != 0) {
    const MBarrier& barrier = block_.mbarriers.at(sleeps_on_);
    return formatted("{}, for phase {} of mbarrier {:#x}, which has {} of {} arrivals and {} of {} bytes", place,
                     barrier.phase, sleeps_on_, barrier.arrivals - barrier.missing_arrivals, barrier.arrivals,
                     barrier.issued_bytes, barrier.expected_bytes);
  }
  if (sleeps_at_ >= 0) {
    const NamedBarrier& barrier = block_.named_barriers[sleeps_at_];
    return formatted("{}, for barrier {}, which has {} of {} threads", place, sleeps_at_,
                     std::popcount(barrier.arrived_warps) * warp_size,
                     barrier.threads == NamedBarrier::whole_block ? block_.live_threads : barrier.threads);
  }
  return place;
}

void Thread::wait_for_previous_kernel() { waited_for_previous_ = grid_.waited_for_previous = true; }

void Thread::acquire() { block_.acquired = true; }

void Thread::check_bounds(const void* pointer, unsigned bytes, unsigned alignment, bool write) {
  const char* verb = write ? "writes" : "reads";
  if (!grid_.memory.contains(pointer, bytes)) {
    if (!write && (grid_.is_parameter(pointer, bytes) || grid_.module.contains(pointer))) return;
    fault("{} {} bytes out of bounds, at {}", verb, bytes, grid_.memory.describe(pointer));
  }
  if ((reinterpret_cast<std::uintptr_t>(pointer) & (alignment - 1)) != 0) {
    fault("{} {} misaligned bytes, at {}", verb, bytes, grid_.memory.describe(pointer));
  }
}

void Thread::check_global(const void* pointer, unsigned bytes, unsigned alignment, bool write) {
  check_bounds(pointer, bytes, alignment, write);
  const detail::Order order = grid_.launch.order;
  if (order == detail::Order::serial || waited_for_previous_ || !grid_.memory.contains(pointer, bytes)) return;
  if (order == detail::Order::early) {
    fault("{} global memory before wait_for_previous_kernel", write ? "writes" : "reads");
  }
  if (!write && !block_.acquired) fault("reads global memory before its block has called load_acquiring");
}

void Thread::check_atomic(const void* pointer, unsigned bytes) {
  const auto offset = reinterpret_cast<std::uintptr_t>(pointer) - reinterpret_cast<std::uintptr_t>(block_.shared_base);
  if (offset < block_.shared_bytes) {
    shared_pointer(emulated::shared_base + offset, bytes, bytes, true);
  } else {
    check_global(pointer, bytes, bytes, true);
  }
}

void* Thread::shared_pointer(Address address, unsigned bytes, unsigned alignment, bool write) {
  const std::int64_t offset = std::int64_t{address} - emulated::shared_base;
  if (offset < 0 || offset + bytes > block_.shared_bytes) {
    fault("accesses {} bytes out of bounds, at offset {} of {} bytes of shared memory", bytes, offset,
          block_.shared_bytes);
  }
  if ((address & (alignment - 1)) != 0) fault("shared address {:#x} is not a multiple of {}", address, alignment);
  if (write) block_.mark_unfenced(address, bytes);
  return block_.shared(address);
}

Address Thread::shared_address(const void* pointer) {
  const auto offset = reinterpret_cast<std::uintptr_t>(pointer) - reinterpret_cast<std::uintptr_t>(block_.shared_base);
  if (offset > block_.shared_bytes) fault("takes the shared address of {}, which is not in shared memory", pointer);
  return emulated::shared_base + offset;
}

void Thread::gather(const char* instruction, const void* operands, void (*complete)(Warp&, Thread&)) {
  if (warp_.gathered == 0) {
    warp_.instruction = instruction;
    warp_.complete = complete;
  } else if (instruction != warp_.instruction && std::strcmp(instruction, warp_.instruction) != 0) {
    const Thread& other = block_.threads[warp_.first_thread + std::countr_zero(warp_.gathered)];
    fault("the warp has diverged: this lane is in {}, and thread {} is in {} at line {}", instruction, other.index_,
          warp_.instruction, other.line);
  }
  warp_.operands[lane()] = operands;
  warp_.gathered |= 1U << lane();
  if (warp_.gathered == warp_.live) complete_gathering();
  sleep(instruction);
}

void Thread::complete_gathering() {
  warp_.gathered = 0;
  warp_.complete(warp_, *this);
}

const emulated::Exchange& Thread::exchange(const char* instruction, unsigned mask, unsigned long long value) {
  if ((mask & warp_.live) != warp_.live)
    fault("{} has the mask {:#x}; the emulator runs only whole warps", instruction, mask);
  emulated::Exchange& current = warp_.exchanges[warp_.exchanges_done % 2];
  current.values[lane()] = value;
  gather(instruction, nullptr, [](Warp& warp, Thread&) {
    emulated::Exchange& done = warp.exchanges[warp.exchanges_done++ % 2];
    done.lanes = warp.live;
    for (std::uint32_t gone = ~warp.live; gone != 0; gone &= gone - 1) done.values[std::countr_zero(gone)] = ~0ULL;
    warp.wake(warp.live);
  });
  return current;
}

void Thread::sync_block() { join_barrier("__syncthreads", 0, NamedBarrier::whole_block, true); }

void Thread::named_barrier(int id, int threads, bool wait) {
  if (id < 0 || id > 15) fault("the barrier id is {}; it must be from 0 to 15", id);
  if (threads <= 0 || threads % warp_size != 0) fault("barrier {} counts {} threads, not whole warps", id, threads);
  join_barrier(wait ? "barrier_sync" : "barrier_arrive", id, threads, wait);
}

// As on the GPU, a barrier counts warps.
void Thread::join_barrier(const char* instruction, int id, int threads, bool wait) {
  const BarrierOperands mine{id, threads, wait};
  sleeps_at_ = id;
  gather(instruction, &mine, [](Warp& warp, Thread& last) {
    const auto operands = [&](std::uint32_t lanes) {
      return *static_cast<const BarrierOperands*>(warp.operands[std::countr_zero(lanes)]);
    };
    const BarrierOperands join = operands(warp.live);
    for (std::uint32_t lanes = warp.live; lanes != 0; lanes &= lanes - 1) {
      if (operands(lanes).id != join.id)
        last.fault("lanes of one warp name barriers {} and {}", join.id, operands(lanes).id);
    }
    NamedBarrier& barrier = warp.block->named_barriers[join.id];
    const std::uint32_t bit = 1U << warp.first_thread / warp_size;
    if ((barrier.arrived_warps & bit) != 0) last.fault("the warp arrives twice in one round of barrier {}", join.id);
    if (barrier.arrived_warps != 0 && barrier.threads != join.threads) {
      last.fault("warps disagree on how many threads barrier {} counts", join.id);
    }
    barrier.threads = join.threads;
    barrier.arrived_warps |= bit;
    if (join.wait) {
      barrier.waiting_warps |= bit;
    } else {
      warp.wake(warp.live);
    }
    warp.block->release_if_complete(barrier);
  });
  sleeps_at_ = -1;
}

void Block::release_if_complete(NamedBarrier& barrier) {
  const auto needed = barrier.threads == NamedBarrier::whole_block
                          ? std::ranges::count_if(warps, [](const Warp& warp) { return warp.live != 0; })
                          : barrier.threads / warp_size;
  if (std::popcount(barrier.arrived_warps) < needed) return;
  for (std::uint32_t waiting = barrier.waiting_warps; waiting != 0; waiting &= waiting - 1) {
    Warp& warp = warps[std::countr_zero(waiting)];
    warp.wake(warp.live);
  }
  barrier = {};
}

void Thread::set_registers(int count, bool grow) {
  require_hopper("setmaxnreg");
  if (count < 24 || count > 256 || count % 8 != 0)
    fault("asks for {} registers, not a multiple of 8 from 24 to 256", count);
  if (grow ? count < registers_ : count > registers_) {
    fault("cannot {} from {} registers to {}", grow ? "grow" : "shrink", registers_, count);
  }
  while (block_.spare_registers < count - registers_) {
    block_.wanting_registers.add(*this);
    sleep("grow_registers");
  }
  block_.spare_registers -= count - std::exchange(registers_, count);
  if (!grow) block_.wanting_registers.wake_all();
}

}  // namespace attnjit::emulator
