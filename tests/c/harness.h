// What the tests of the C interface share.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "attnjit/c_emulator.h"
#include "c/handles.h"
#include "c/tensors.h"

namespace attnjit::c_test {

testing::AssertionResult ok(attnjit_status status);
/// Whether a call failed with this status, and with `part` in its message.
testing::AssertionResult refused(attnjit_status status, std::string_view part,
                                 attnjit_status expected = ATTNJIT_ERROR_INVALID_ARGUMENT);

/// An argument of a C function, all of which are integers or pointers.
struct Argument {
  std::uintptr_t value = 0;
  bool is_pointer = false;
  std::size_t output_bytes = 0;  ///< If it points to a number or a pointer that is written.
  bool has_size = false;         ///< It points to a struct with a `struct_size`.
  bool is_const = false;

  template <class T>
  explicit Argument(T number) : value(static_cast<std::uintptr_t>(number)) {}
  template <class T>
  explicit Argument(T* pointer)
      : value(reinterpret_cast<std::uintptr_t>(pointer)),
        is_pointer(true),
        has_size(requires { pointer->struct_size; }),
        is_const(std::is_const_v<T>) {
    if constexpr (std::is_scalar_v<T> && !std::is_const_v<T>) output_bytes = sizeof(T[1]);
  }

  template <class T>
  T as() const {
    if constexpr (std::is_pointer_v<T>) {
      return reinterpret_cast<T>(value);
    } else {
      return static_cast<T>(value);
    }
  }
};

using Arguments = std::vector<Argument>;

void call_wrongly_then_rightly(const Arguments& right, const std::function<attnjit_status(const Arguments&)>& function);

/// Makes a call that must succeed. Before that, it must be refused with each pointer null in turn, and with each struct
/// of a wrong size, and must then clear its outputs.
template <class... Parameters>
void call(attnjit_status (*function)(Parameters...), std::type_identity_t<Parameters>... arguments) {
  call_wrongly_then_rightly({Argument(arguments)...}, [function](const Arguments& given) {
    return [&]<std::size_t... index>(std::index_sequence<index...>) {
      return function(given[index].template as<Parameters>()...);
    }
    (std::index_sequence_for<Parameters...>());
  });
}

/// Destroys what a call has put in `&owner.raw`.
template <class T, void (*destroy)(T*)>
struct Owned {
  Owned() = default;
  Owned(Owned&& other) noexcept : raw(std::exchange(other.raw, nullptr)) {}
  ~Owned() { destroy(raw); }
  operator T*() const { return raw; }

  T* raw = nullptr;
};

using CText = Owned<char, attnjit_string_destroy>;
using CPlan = Owned<attnjit_plan, attnjit_plan_destroy>;
using CModel = Owned<attnjit_model, attnjit_model_destroy>;
using CBundle = Owned<attnjit_bundle, attnjit_bundle_destroy>;
using CPlanner = Owned<attnjit_planner, attnjit_planner_destroy>;
using CCompilation = Owned<attnjit_compilation, attnjit_compilation_destroy>;
using CDispatch = Owned<attnjit_dispatch, attnjit_dispatch_destroy>;
using CSchedule = Owned<attnjit_schedule, attnjit_schedule_destroy>;
using CPagedCache = Owned<attnjit_paged_cache, attnjit_paged_cache_destroy>;
using CEmulator = Owned<attnjit_emulator, attnjit_emulator_destroy>;
using CLoan = Owned<attnjit_loan, attnjit_loan_destroy>;

/// The one output of a `call` that has it last.
template <class T, class Function, class... Inputs>
T get(Function function, const Inputs&... inputs) {
  T output{};
  if constexpr (requires { output.raw; }) {
    call(function, inputs..., &output.raw);
  } else {
    if constexpr (requires { output.struct_size; }) output.struct_size = sizeof output;
    call(function, inputs..., &output);
  }
  return output;
}

template <class Function, class... Inputs>
std::string get_text(Function function, const Inputs&... inputs) {
  return get<CText>(function, inputs...).raw;
}

/// The C struct with the tensors of a C++ one.
template <class C>
C twin_of(const typename c::Twins<C>::Cpp& args) {
  C twin{};
  if constexpr (requires { twin.struct_size; }) twin.struct_size = sizeof twin;
  for (const auto& each : c::Twins<C>::tensors) twin.*each.c = c::to_c(args.*each.cpp);
  return twin;
}

/// With the tests' cache, unless the options name one.
CPlanner make_planner(attnjit_planner_options options = {});
CPlan make_plan(const attnjit_planner* planner, const char* spec, attnjit_operation operation,
                attnjit_arch arch = ATTNJIT_ARCH_DEFAULT);
CDispatch load(const attnjit_planner* planner, const char* spec, attnjit_operation operation);

/// That of examples/c, whose kernels are thus compiled once.
constexpr const char* small_spec = R"({"heads": 4, "kv_heads": 1, "head_dim": 64, "page_size": 16})";
constexpr const char* latent_spec =
    R"({"heads": 4, "kv_heads": 1, "head_dim": 576, "v_head_dim": 512, "shared_kv": true, "page_size": 16})";

}  // namespace attnjit::c_test
