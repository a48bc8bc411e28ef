// Structs that carry their size, so that a caller may have been built with an older or a newer header.
//
// A struct grows only at its end, and has no padding: C leaves that undefined, and a later field could come to lie in
// it.
#pragma once

#include <algorithm>
#include <cstring>

#include "c/calls.h"

namespace attnjit::c {

/// A struct's size in the first release that had it. These never change.
template <class Struct>
inline constexpr auto first_size = nullptr;

// clang-format off
template <> inline constexpr std::size_t first_size<attnjit_kernel> = 48;
template <> inline constexpr std::size_t first_size<attnjit_choice> = 32;
template <> inline constexpr std::size_t first_size<attnjit_deployment> = 32;
template <> inline constexpr std::size_t first_size<attnjit_planner_options> = 96;
template <> inline constexpr std::size_t first_size<attnjit_compiled_kernel> = 56;
template <> inline constexpr std::size_t first_size<attnjit_capacity> = 32;
template <> inline constexpr std::size_t first_size<attnjit_batch> = 1568;
template <> inline constexpr std::size_t first_size<attnjit_attention_args> = 2320;
template <> inline constexpr std::size_t first_size<attnjit_mask_args> = 512;
template <> inline constexpr std::size_t first_size<attnjit_append_args> = 2888;
template <> inline constexpr std::size_t first_size<attnjit_mla_append_args> = 1928;
template <> inline constexpr std::size_t first_size<attnjit_mla_gather_args> = 848;
template <> inline constexpr std::size_t first_size<attnjit_mla_expand_args> = 1208;
template <> inline constexpr std::size_t first_size<attnjit_select_args> = 848;
template <> inline constexpr std::size_t first_size<attnjit_merge_args> = 264;
template <> inline constexpr std::size_t first_size<attnjit_paged_cache_options> = 56;
// clang-format on

/// No version will be larger, so a size beyond this was never set.
constexpr std::size_t largest_size = 8192;

template <class Struct>
std::size_t checked_size(std::string_view name, const Struct* given) {
  static_assert(std::has_unique_object_representations_v<Struct>, "it has padding");
  static_assert(first_size<Struct> <= sizeof(Struct) && sizeof(Struct) <= largest_size);
  const std::size_t size = required(name, given)->struct_size;
  if (size < first_size<Struct> || size > largest_size || size % alignof(Struct) != 0) {
    refuse("{}.struct_size is {}; set it to the struct's sizeof, which is {} in this version", name, size,
           sizeof(Struct));
  }
  return size;
}

/// The caller's struct as this version has it. Fields that the caller's lacks are zero.
template <class Struct>
Struct read_struct(std::string_view name, const Struct* given) {
  const std::size_t size = checked_size(name, given);
  const std::string_view bytes(reinterpret_cast<const char*>(given), size);
  if (const std::size_t set = bytes.find_first_not_of('\0', sizeof(Struct)); set != std::string_view::npos) {
    refuse("{} sets byte {}, which is in a field of a newer header; this version knows the first {}", name, set,
           sizeof(Struct));
  }
  Struct known{};
  std::memcpy(&known, given, std::min(size, sizeof(Struct)));
  if constexpr (requires { known.reserved; }) {
    if (known.reserved != 0) refuse("{}.reserved is {}; accepted: 0", name, known.reserved);
  }
  return known;
}

/// A call that fills the caller's struct with as much of the result of `make` as it has room for. The rest is zero.
template <class Struct, class Make>
attnjit_status give_struct(const char* function, std::string_view name, Struct* output, const Make& make) noexcept {
  return guard(function, [&] {
    const std::size_t size = checked_size(name, output);
    std::memset(output, 0, size);
    output->struct_size = size;
    Struct made = make();
    made.struct_size = size;
    std::memcpy(output, &made, std::min(size, sizeof(Struct)));
  });
}

}  // namespace attnjit::c
