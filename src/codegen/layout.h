// Setting a kernel's text in lines of 120 columns.
#pragma once

#include <string_view>
#include <vector>

#include "codegen/part.h"

namespace attnjit::detail {

/// Adds the pieces with a blank between them. The first line starts with `opening`, and later ones with `margin`.
void add_wrapped(Lines& lines, std::string_view opening, std::string_view margin,
                 const std::vector<std::string_view>& pieces);

/// Closes the gaps that pruning leaves: spare blank lines, an `else` or `private:` with nothing below it, and functions
/// that now fit one line.
Lines closed_up(const Lines& code);

}  // namespace attnjit::detail
