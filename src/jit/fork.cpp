#include "jit/fork.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>

namespace attnjit::detail {
namespace {

std::mutex entrance;  // A fork holds it, so that no new delay begins.
std::atomic<int> delays = 0;

void before_fork() {
  entrance.lock();
  while (delays > 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

void after_fork() { entrance.unlock(); }

}  // namespace

DelayFork::DelayFork() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  ::pthread_once(&once, [] { ::pthread_atfork(before_fork, after_fork, after_fork); });
  const std::lock_guard lock(entrance);
  ++delays;
}

DelayFork::~DelayFork() { --delays; }

}  // namespace attnjit::detail
