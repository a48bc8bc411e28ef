#include "attnjit/dispatch.h"

#include "runtime/program.h"
#include "support/fail.h"

namespace attnjit {

const Spec& Dispatch::spec() const { return program_->spec; }
Operation Dispatch::operation() const { return program_->operation; }

namespace detail {

void Program::require(Operation wanted) const {
  if (operation != wanted) {
    refuse("this handle was planned for operation {}; the call needs one for {}", name(operation), name(wanted));
  }
}

}  // namespace detail
}  // namespace attnjit
