// Watches `operator new` in the calling thread.
#pragma once

#include <climits>

namespace attnjit::c_test {

struct Heap {
  long allocations = 0;
  long limit = LONG_MAX;  ///< With this many, any more throw `bad_alloc`.
};

Heap& heap();

}  // namespace attnjit::c_test
