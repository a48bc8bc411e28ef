#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <random>
#include <vector>

#include "emulator/block.h"
#include "emulator/emulator.h"
#include "emulator/global_memory.h"
#include "emulator/module.h"

namespace attnjit::emulator {

/// One launch. It gives turns to warps in a seeded order; in a turn, each lane runs until it has to wait.
class Grid {
 public:
  Grid(const Options& device, const GlobalMemory& global, const Module& code, const detail::LaunchRecord& kernel,
       const detail::Launch& arguments);

  void run();

  void enqueue(Warp& warp) { ready_.push_back(&warp); }
  /// Runs other threads until this one, which is the running one, is woken.
  void suspend(Thread& thread);
  /// Lets another warp go next.
  void end_turn() { rounds_left_ = 0; }
  bool is_parameter(const void* pointer, std::size_t bytes) const;

  const Options& options;
  const GlobalMemory& memory;
  const Module& module;
  const detail::LaunchRecord& record;
  const detail::Launch& launch;
  bool waited_for_previous = false;

 private:
  void start_block(int index);
  void retire(const Block& block);
  void take_turn(Warp& warp);
  Fiber& next_lane();
  [[noreturn]] void report_deadlock() const;

  struct alignas(128) {
    std::uint8_t bytes[4096];
  } params_{};
  std::mt19937_64 random_;
  std::vector<Warp*> ready_;

  // The turn in progress.
  Warp* warp_ = nullptr;
  std::uint32_t round_ = 0;  ///< The lanes that have yet to run in this round.
  int rounds_left_ = 0;
  bool descending_ = false;

  std::exception_ptr fault_;
  Fiber scheduler_;
  std::vector<std::unique_ptr<Block>> resident_;
};

}  // namespace attnjit::emulator
