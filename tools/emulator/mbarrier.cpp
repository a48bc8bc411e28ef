// mbarriers. A phase that has copies in flight ends as late as it can: when a thread waits for it.
#include <algorithm>
#include <cstring>

#include "emulator/grid.h"

namespace attnjit::emulator {
namespace {

constexpr int largest_count = (1 << 20) - 1;  // of arrivals, and of bytes

}  // namespace

void Thread::mbarrier_init(Address barrier, int arrivals) {
  shared_pointer(barrier, 8, 8, false);
  if (arrivals < 1 || arrivals > largest_count)
    fault("an mbarrier counts 1 to {} arrivals, not {}", largest_count, arrivals);
  MBarrier& state = block_.mbarriers[barrier];
  if (!state.sleepers.empty() || !state.boxes.empty()) fault("initialises mbarrier {:#x} while it is in use", barrier);
  state = {};
  state.arrivals = state.missing_arrivals = arrivals;
}

MBarrier& Thread::find_mbarrier(Address barrier) {
  const auto found = block_.mbarriers.find(barrier);
  if (found == block_.mbarriers.end()) fault("uses mbarrier {:#x} before it is initialised", barrier);
  return found->second;
}

// Ends the phase if it has all its arrivals and bytes, and either nothing is in flight or a thread waits.
void Thread::settle(MBarrier& barrier) {
  if (barrier.missing_arrivals > 0 || barrier.issued_bytes != barrier.expected_bytes) return;
  const auto in_flight = [](const auto& copies) { return copies.first->copies_landed_ < copies.second; };
  if (barrier.sleepers.empty() && (!barrier.boxes.empty() || std::ranges::any_of(barrier.copies, in_flight))) return;

  for (const BoxCopy& box : barrier.boxes) {
    std::memcpy(block_.shared(box.to), box.bytes.data(), box.bytes.size());
    std::fill_n(&block_.written_before_fence[box.to / chunk_bytes], box.bytes.size() / chunk_bytes, 0);
  }
  for (const auto& [thread, count] : barrier.copies) thread->land_copies(count);
  barrier.boxes.clear();
  barrier.copies.clear();
  barrier.missing_arrivals = barrier.arrivals;
  barrier.expected_bytes = barrier.issued_bytes = 0;
  ++barrier.phase;
  barrier.sleepers.wake_all();
}

void Thread::mbarrier_arrive(Address barrier, int expected_bytes) {
  MBarrier& state = find_mbarrier(barrier);
  settle(state);
  if (state.missing_arrivals == 0)
    fault("arrives on mbarrier {:#x} while its last phase has copies in flight", barrier);
  if (expected_bytes < 0 || expected_bytes > largest_count - state.expected_bytes) {
    fault("expects {} bytes; a phase counts 0 to {}", expected_bytes, largest_count);
  }
  state.expected_bytes += expected_bytes;
  --state.missing_arrivals;
  settle(state);
  grid_.end_turn();
}

void Thread::mbarrier_arrive_after_copies(Address barrier) {
  MBarrier& state = find_mbarrier(barrier);
  settle(state);
  state.copies.emplace_back(this, copies_issued());
  mbarrier_arrive(barrier, 0);
}

void Thread::mbarrier_wait(Address barrier, int parity) {
  if (parity != 0 && parity != 1) fault("waits for parity {}; it must be 0 or 1", parity);
  MBarrier& state = find_mbarrier(barrier);
  sleeps_on_ = barrier;
  while (static_cast<int>(state.phase % 2) == parity) {
    state.sleepers.add(*this);
    settle(state);
    sleep("mbarrier_wait");
  }
  sleeps_on_ = 0;
}

}  // namespace attnjit::emulator
