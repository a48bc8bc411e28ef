// The little that pruning needs to know of C++. Templates are clang-formatted, so indentation gives their structure.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "codegen/part.h"

namespace attnjit::detail {

constexpr std::size_t label_indent = 1;  ///< Of `public:` and `private:`.

/// The names of constants and types start with one.
constexpr bool is_capital(char c) { return c >= 'A' && c <= 'Z'; }

std::size_t indent_of(std::string_view line);

bool is_comment(std::string_view line);

/// The text with blanks in place of its comments and of what its strings hold.
std::string code_of(std::string_view text);

/// The names, keywords and numbers in some code.
std::vector<std::string_view> words_of(std::string_view code);

/// The code with blanks in place of all that its brackets hold, those of templates included.
std::string outline_of(std::string_view code);

/// Where some text that starts with a blank, such as " = ", first stands. In an outline this is far quicker than
/// `find`.
std::size_t find_spaced(std::string_view code, std::string_view text, std::size_t from = 0);

/// A line of code without its blanks, and without the `template <...>` that it may start with.
std::string_view after_template(std::string_view code);

/// The name of the struct or class that a line of code begins, or nothing.
std::string_view type_declared_by(std::string_view code);

/// The line after the statement or declaration that starts at `first`.
std::size_t end_of_statement(const Lines& lines, std::size_t first);

/// The first line of the comment that stands right above `line`, or `line` if there is none.
std::size_t start_of_comment(const Lines& lines, std::size_t line);

}  // namespace attnjit::detail
