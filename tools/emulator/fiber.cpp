#include "emulator/fiber.h"

#include <boost/context/protected_fixedsize_stack.hpp>
#include <vector>

namespace attnjit::emulator {
namespace {

using boost::context::stack_context;

// Mapping a stack costs more than most GPU threads take to run, so each host thread keeps those that it has used.
class StackPool {
 public:
  ~StackPool() {
    for (stack_context& stack : free_) {
      stack.sp = static_cast<char*>(stack.sp) + (mapped_bytes_ - stack.size);
      stack.size = mapped_bytes_;
      source_.deallocate(stack);
    }
  }

  stack_context take() {
    if (!free_.empty()) {
      const stack_context stack = free_.back();
      free_.pop_back();
      return stack;
    }
    // Stacks that all began on a page boundary would compete for the same few sets of the CPU's cache.
    stack_context stack = source_.allocate();
    const std::size_t stagger = created_++ % 16 * 256;
    mapped_bytes_ = stack.size;
    stack.sp = static_cast<char*>(stack.sp) - stagger;
    stack.size -= stagger;
    return stack;
  }

  void give_back(const stack_context& stack) { free_.push_back(stack); }

 private:
  boost::context::protected_fixedsize_stack source_{std::size_t{128} << 10};
  std::vector<stack_context> free_;
  std::size_t mapped_bytes_ = 0;
  std::size_t created_ = 0;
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
