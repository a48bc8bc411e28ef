#include "codegen/unused.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_set>

#include "codegen/syntax.h"
#include "support/formatted.h"
#include "support/text.h"

namespace attnjit::detail {
namespace {

using Names = std::vector<std::string>;

/// The names that some code declares. There are none for an assertion, an operator or the entry point.
Names declared_names(std::string_view code) {
  const std::string outline = outline_of(code);
  const std::vector<std::string_view> all = words_of(outline);
  if (code.starts_with("#define ")) return {std::string(all[1])};
  const auto has = [&](std::string_view word) { return std::ranges::count(all, word) > 0; };
  if (code.starts_with('#') || has("static_assert") || has("operator") || has("__global__")) return {};
  Names names;
  for (std::string_view declarator : split(outline, ',')) {
    declarator = declarator.substr(0, std::min(declarator.find_first_of("={;"), find_spaced(declarator, " : ")));
    std::vector<std::string_view> words = words_of(declarator);
    std::erase(words, "const");
    if (!words.empty()) names.emplace_back(words.back());
  }
  return names;
}

/// The types in the brackets of an explicit specialisation.
Names specialised_types(std::string_view code, const Names& names) {
  if (!trim(code).starts_with("template <>")) return {};
  const std::string_view rest = code.substr(code.find(names[0] + "<"));
  Names types;
  for (const std::string_view word : words_of(rest.substr(0, rest.find('>')))) {
    if (is_capital(word[0])) types.emplace_back(word);
  }
  return types;
}

struct Declaration {
  Names names{};       ///< A mention of one makes it needed. With none, it stays with what surrounds it.
  Names types{};       ///< All must be mentioned too.
  int parent = -1;     ///< The type that it is a member of.
  std::string code{};  ///< Without that of its members.
  bool kept = false;
};

/// A part as declarations.
class Outline {
 public:
  /// `argument` is the type that the kernel takes.
  Outline(const Part& part, std::string_view argument)
      : lines_(part.code), argument_(argument), owners_(part.code.size(), -1) {
    if (part.verbatim) {
      declarations_.push_back({.code = code_of(formatted("{}", fmt::join(lines_, "\n")))});
      std::ranges::fill(owners_, 0);
    } else {
      for (const std::string& line : lines_) code_.push_back(code_of(line));
      read(0, lines_.size(), -1, false);
      for (std::size_t i = 0; i < lines_.size(); ++i) {
        if (owners_[i] >= 0) declarations_[owners_[i]].code.append(code_[i]).push_back('\n');
      }
    }
    needed_ = part.verbatim && !lines_.empty();
  }

  /// Keeps what `mentioned` calls for, and adds what that mentions. Returns whether there was any.
  bool keep_more(std::unordered_set<std::string_view>& mentioned) {
    const auto is_mentioned = [&](const std::string& name) { return mentioned.contains(name); };
    bool more = false;
    for (Declaration& each : declarations_) {
      if (each.kept || (each.parent >= 0 && !declarations_[each.parent].kept)) continue;
      each.kept = each.names.empty()
                      ? needed_
                      : std::ranges::any_of(each.names, is_mentioned) && std::ranges::all_of(each.types, is_mentioned);
      if (!each.kept) continue;
      for (const std::string_view word : words_of(each.code)) mentioned.insert(word);
      more = needed_ = true;
    }
    return more;
  }

  void need() { needed_ = true; }

  Lines kept_lines() const {
    Lines kept;
    for (std::size_t i = 0; needed_ && i < lines_.size(); ++i) {
      if (owners_[i] < 0 || declarations_[owners_[i]].kept) kept.push_back(lines_[i]);
    }
    return kept;
  }

 private:
  void read(std::size_t first, std::size_t end, int parent, bool keeps_data) {
    for (std::size_t i = first; i < end;) {
      if (trim(code_[i]).empty() || indent_of(lines_[i]) == label_indent) {
        ++i;
        continue;
      }
      const std::size_t next = end_of_statement(lines_, i);
      const std::size_t head = i + (after_template(code_[i]).empty() ? 1 : 0);
      const std::string_view opening = after_template(code_[head]);
      const bool is_data =
          !opening.starts_with("DEVICE ") && !opening.starts_with("static ") && !opening.starts_with("using ");
      if (!is_data || !keeps_data) add(i, head, next, parent);
      i = next;
    }
  }

  void add(std::size_t first, std::size_t head, std::size_t end, int parent) {
    const int index = static_cast<int>(declarations_.size());
    const std::size_t signature_end = std::min(end, head + 3);
    const std::string code = formatted("{}", fmt::join(code_.begin() + first, code_.begin() + signature_end, " "));
    const Names names = declared_names(code);
    declarations_.push_back({.names = names, .types = specialised_types(code, names), .parent = parent});
    std::fill(owners_.begin() + start_of_comment(lines_, first), owners_.begin() + end, index);
    const std::string_view type = type_declared_by(code_[head]);
    if (type.empty()) return;
    read(head + 1, end - 1, index, type != argument_ && after_template(code_[head]).starts_with("struct "));
    if (type == argument_) keep_layout(index + 1);
  }

  /// The host fills in the whole argument, so only members at its end may go: each is needed if a later one is.
  void keep_layout(std::size_t first_member) {
    for (std::size_t i = declarations_.size() - 1; i > first_member; --i) {
      const Names& later = declarations_[i].names;
      Names& names = declarations_[i - 1].names;
      names.insert(names.end(), later.begin(), later.end());
    }
  }

  const Lines& lines_;
  std::string_view argument_;
  Lines code_;
  std::vector<int> owners_;  ///< The declaration that each line belongs to, or -1.
  std::vector<Declaration> declarations_;
  bool needed_ = false;
};

std::string argument_type(const Part& entry) {
  for (const std::string& line : entry.code) {
    const std::size_t marker = line.find("__grid_constant__ ");
    if (marker != std::string::npos) return std::string(words_of(std::string_view(line).substr(marker))[1]);
  }
  return {};
}

}  // namespace

void drop_unused(std::vector<Part>& parts) {
  const std::string argument = argument_type(parts.back());
  std::vector<Outline> outlines;
  outlines.reserve(parts.size());
  for (const Part& part : parts) outlines.emplace_back(part, argument);
  outlines.back().need();
  std::unordered_set<std::string_view> mentioned;
  for (bool more = true; more;) {
    more = false;
    for (auto outline = outlines.rbegin(); outline != outlines.rend(); ++outline) {
      while (outline->keep_more(mentioned)) more = true;
    }
  }
  for (std::size_t i = 0; i < parts.size(); ++i) parts[i].code = outlines[i].kept_lines();
  std::erase_if(parts, [](const Part& part) { return part.code.empty(); });
}

}  // namespace attnjit::detail
