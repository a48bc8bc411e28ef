// Each C enum has the values of its C++ twin in the same order, after any of its own.
#pragma once

#include "attnjit/error.h"
#include "attnjit/event.h"
#include "attnjit/plan.h"
#include "c/calls.h"

namespace attnjit::c {

template <class C, class Cpp>
C counted_from(C first, Cpp value) {
  return static_cast<C>(first + static_cast<int>(value));
}

inline attnjit_status to_c(ErrorCode code) { return counted_from(ATTNJIT_ERROR_INVALID_SPEC, code); }
inline attnjit_dtype to_c(DType dtype) { return counted_from(ATTNJIT_DTYPE_F16, dtype); }
inline attnjit_arch to_c(Arch arch) { return counted_from(ATTNJIT_ARCH_SM_80, arch); }
inline attnjit_operation to_c(Operation operation) { return counted_from(ATTNJIT_OPERATION_ATTENTION, operation); }
inline attnjit_event_kind to_c(EventKind kind) { return counted_from(ATTNJIT_EVENT_BUNDLE_HIT, kind); }

/// C lets an enum hold any int.
inline int checked_enum(std::string_view name, int value, std::string_view type, int last) {
  if (value < 0 || value > last) refuse("{} is {}; accepted: a value of {}, 0 to {}", name, value, type, last);
  return value;
}

inline Operation from_c(std::string_view name, attnjit_operation operation) {
  return static_cast<Operation>(checked_enum(name, operation, "attnjit_operation", ATTNJIT_OPERATION_SELECT));
}

// These give nothing for the default.

inline std::optional<DType> from_c(std::string_view name, attnjit_dtype dtype) {
  if (checked_enum(name, dtype, "attnjit_dtype", ATTNJIT_DTYPE_INT64) == ATTNJIT_DTYPE_DEFAULT) return std::nullopt;
  return static_cast<DType>(dtype - ATTNJIT_DTYPE_F16);
}

inline std::optional<Arch> from_c(std::string_view name, attnjit_arch arch) {
  if (checked_enum(name, arch, "attnjit_arch", ATTNJIT_ARCH_SM_110) == ATTNJIT_ARCH_DEFAULT) return std::nullopt;
  return static_cast<Arch>(arch - ATTNJIT_ARCH_SM_80);
}

inline std::optional<bool> from_c(std::string_view name, attnjit_switch state) {
  if (checked_enum(name, state, "attnjit_switch", ATTNJIT_SWITCH_OFF) == ATTNJIT_SWITCH_DEFAULT) return std::nullopt;
  return state == ATTNJIT_SWITCH_ON;
}

}  // namespace attnjit::c
