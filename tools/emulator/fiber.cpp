#include "emulator/fiber.h"

#include <sys/mman.h>

#include <vector>

#include "support/fail.h"

namespace attnjit::emulator {
namespace {

using boost::context::stack_context;

// Mapping a stack costs more than most GPU threads take to run, so each host thread keeps those that it has used.
class StackPool {
 public:
  ~StackPool() {
    for (void* slab : slabs_) munmap(slab, slab_bytes);
  }

  stack_context take() {
    if (free_.empty()) add_slab();
    const stack_context stack = free_.back();
    free_.pop_back();
    return stack;
  }

  void give_back(const stack_context& stack) { free_.push_back(stack); }

 private:
  // Stacks a whole number of pages apart would compete for the same few sets of the CPU's cache.
  static constexpr std::size_t stack_bytes = (128 << 10) + 320;
  static constexpr std::size_t stacks_per_slab = 128;
  static constexpr std::size_t guard_bytes = 64 << 10;
  static constexpr std::size_t slab_bytes = guard_bytes + stacks_per_slab * stack_bytes;

  // A process may have too few mappings to guard every stack, so only the lowest of each slab has a guard.
  void add_slab() {
    void* slab = mmap(nullptr, slab_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (slab == MAP_FAILED) detail::fail(ErrorCode::device_failed, "the emulator has no memory left for thread stacks");
    slabs_.push_back(slab);
    mprotect(slab, guard_bytes, PROT_NONE);
    madvise(slab, slab_bytes, MADV_NOHUGEPAGE);
    for (std::size_t i = stacks_per_slab; i > 0; --i) {
      stack_context& stack = free_.emplace_back();
      stack.size = stack_bytes;
      stack.sp = static_cast<char*>(slab) + guard_bytes + i * stack_bytes;
    }
  }

  std::vector<void*> slabs_;
  std::vector<stack_context> free_;
};

thread_local StackPool pool;

struct PooledStack {
  static stack_context allocate() { return pool.take(); }
  static void deallocate(const stack_context& stack) { pool.give_back(stack); }
};

}  // namespace

void Fiber::start(Fiber& parent, std::function<void()> body) {
  context_ = {std::allocator_arg, PooledStack{},
              [this, &parent, run = std::move(body)](boost::context::fiber&& previous) {
                resumed_by_->context_ = std::move(previous);
                run();
                parent.resumed_by_ = this;
                return std::move(parent.context_);
              }};
}

}  // namespace attnjit::emulator
