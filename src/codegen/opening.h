#pragma once

#include <span>
#include <string>
#include <string_view>

#include "codegen/part.h"

namespace attnjit::detail {

/// A part's path, and the line of its heading, counted from the end of the opening comment.
struct Entry {
  std::string_view path;
  std::size_t line;
};

/// The comment that a kernel opens with: what it computes, the keys of the spec that it uses, and a table of contents.
/// It holds a digest of `body`, which ties an edited copy to the source that it was made from.
std::string opening_comment(const Recipe& recipe, const Spec& spec, Arch arch, std::span<const Entry> contents,
                            std::string_view body);

}  // namespace attnjit::detail
