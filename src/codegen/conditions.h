#pragma once

#include <map>
#include <string>
#include <string_view>

namespace attnjit::detail {

/// The constants that a source has declared so far, and what follows from them for a condition.
class Conditions {
 public:
  /// Takes in the next line of code.
  void learn(std::string_view code);

  /// "true", "false", or the expression without those of its terms that are known. A term can be a flag, a comparison
  /// of two numbers, or SAME of two types. They are joined by `&&`, `||`, `!`, `?:` and parentheses.
  std::string simplify(std::string_view condition) const;

 private:
  std::string simplify_choice(std::string_view choice, std::string_view outline) const;
  std::string simplify_chain(std::string_view condition, std::string_view outline, std::string_view join) const;
  std::string simplify_term(std::string_view term) const;
  std::string_view value_of(std::string_view name) const;

  std::map<std::string, std::string, std::less<>> values_;
  std::string type_;  ///< The struct or class that began last.
};

}  // namespace attnjit::detail
