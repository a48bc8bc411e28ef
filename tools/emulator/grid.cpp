#include "emulator/grid.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

#include "support/arithmetic.h"
#include "support/fail.h"

namespace attnjit::emulator {

using detail::ceil_div;
using detail::fail;

Block::Block(Grid& owner, int block_index)
    : grid(owner),
      index(block_index),
      live_threads(owner.record.threads),
      shared_storage(owner.record.shared_bytes + 1024, poison),
      shared_base(shared_storage.data() + -reinterpret_cast<std::uintptr_t>(shared_storage.data()) % 1024),
      shared_bytes(owner.record.shared_bytes),
      written_before_fence(ceil_div<unsigned>(emulated::shared_base + shared_bytes, chunk_bytes)),
      warps(ceil_div(live_threads, warp_size)),
      warpgroups(ceil_div(live_threads, warpgroup_size)) {
  for (int i = 0; i < live_threads; ++i) {
    Warp& warp = warps[i / warp_size];
    warp.block = this;
    warp.first_thread = i - i % warp_size;
    warp.live |= 1U << i % warp_size;
    threads.emplace_back(grid, *this, i);
  }
}

void Warp::wake(std::uint32_t lanes) {
  ready |= lanes;
  if (!std::exchange(queued, true)) block->grid.enqueue(*this);
}

void Sleepers::wake_all() {
  for (Thread* thread : threads_) thread->wake();
  threads_.clear();
}

Grid::Grid(const Options& device, const GlobalMemory& global, const Module& code, const detail::LaunchRecord& kernel,
           const detail::Launch& arguments)
    : options(device), memory(global), module(code), record(kernel), launch(arguments), random_(device.seed) {
  if (launch.blocks < 1) fail(ErrorCode::device_failed, "{} is launched with {} blocks", record.name, launch.blocks);
  if (launch.params_bytes < module.params_bytes || launch.params_bytes > sizeof params_) {
    fail(ErrorCode::device_failed, "{} is launched with a parameter of {} bytes; its own has {}, and the limit is {}",
         record.name, launch.params_bytes, module.params_bytes, sizeof params_);
  }
  std::memcpy(&params_, launch.params, launch.params_bytes);
}

bool Grid::is_parameter(const void* pointer, std::size_t bytes) const {
  const std::size_t offset = reinterpret_cast<std::uintptr_t>(pointer) - reinterpret_cast<std::uintptr_t>(&params_);
  return offset < launch.params_bytes && offset + bytes <= launch.params_bytes;
}

void Grid::run() {
  module.running->block_size = {static_cast<unsigned>(record.threads), 1, 1};
  module.running->grid_size = {static_cast<unsigned>(launch.blocks), 1, 1};
  std::vector<int> waiting(launch.blocks);
  std::iota(waiting.begin(), waiting.end(), 0);
  std::shuffle(waiting.begin(), waiting.end(), random_);

  constexpr int most_threads = 8192;  // Each has a stack.
  const std::size_t room = std::min(options.sms * record.blocks_per_sm, most_threads / record.threads);
  while (!waiting.empty() || !resident_.empty()) {
    for (; !waiting.empty() && resident_.size() < room; waiting.pop_back()) start_block(waiting.back());
    if (ready_.empty()) report_deadlock();
    std::swap(ready_[random_() % ready_.size()], ready_.back());
    Warp& warp = *ready_.back();
    ready_.pop_back();
    take_turn(warp);
    if (warp.block->live_threads == 0) retire(*warp.block);
  }
  if (launch.order != detail::Order::serial && !waited_for_previous) {
    fail(ErrorCode::device_failed, "{}.cu: a dependent launch ended, and no thread had called wait_for_previous_kernel",
         record.name);
  }
}

void Grid::start_block(int index) {
  Block& block = *resident_.emplace_back(std::make_unique<Block>(*this, index));
  for (Thread& thread : block.threads) {
    thread.fiber().start(scheduler_, [this, &thread] {
      try {
        module.entry(&params_);
        thread.exit();
      } catch (const std::exception&) {
        fault_ = std::current_exception();
      }
    });
    thread.wake();
  }
}

void Grid::retire(const Block& block) {
  for (const auto& [address, barrier] : block.mbarriers) {
    if (barrier.boxes.empty()) continue;
    fail(ErrorCode::device_failed,
         "{}.cu: block {} ended with a TMA copy in flight: no thread waited on mbarrier {:#x}", record.name,
         block.index, address);
  }
  std::erase_if(resident_, [&](const auto& other) { return other.get() == &block; });
}

// Turns differ widely in length, so that a warp is sometimes far ahead of the others and sometimes far behind.
void Grid::take_turn(Warp& warp) {
  const std::uint64_t dice = random_();
  warp_ = &warp;
  descending_ = (dice & 1) != 0;
  rounds_left_ = 1 << dice / 2 % 10;
  module.running->block_index.x = warp.block->index;
  for (Fiber* lane = &next_lane(); lane != &scheduler_; lane = &next_lane()) {
    scheduler_.switch_to(*lane);
    if (fault_) std::rethrow_exception(fault_);
  }
  warp.queued = warp.ready != 0;
  if (warp.queued) enqueue(warp);
}

Fiber& Grid::next_lane() {
  if (round_ == 0) {
    if (rounds_left_ == 0 || warp_->ready == 0) return scheduler_;
    --rounds_left_;
    round_ = std::exchange(warp_->ready, 0);
  }
  const int lane = descending_ ? std::bit_width(round_) - 1 : std::countr_zero(round_);
  round_ &= ~(1U << lane);
  Thread& thread = warp_->block->threads[warp_->first_thread + lane];
  module.running->thread = &thread;
  module.running->thread_index.x = thread.index();
  return thread.fiber();
}

void Grid::suspend(Thread& thread) {
  Fiber& next = next_lane();
  if (&next != &thread.fiber()) thread.fiber().switch_to(next);
}

void Grid::report_deadlock() const {
  const Block& block = **std::ranges::min_element(resident_, {}, [](const auto& each) { return each->index; });
  std::string report = formatted("{}.cu: deadlock in block {}", record.name, block.index);
  if (resident_.size() > 1) report += formatted(" and {} more", resident_.size() - 1);
  for (int first = 0, end = 0; first < record.threads; first = end) {
    const std::string state = block.threads[first].describe_wait();
    while (end < record.threads && block.threads[end].describe_wait() == state) ++end;
    report += end - first == 1 ? formatted("\n  thread {}: {}", first, state)
                               : formatted("\n  threads {} to {}: {}", first, end - 1, state);
  }
  throw Error(ErrorCode::device_failed, report);
}

}  // namespace attnjit::emulator
