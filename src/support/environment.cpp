#include "support/environment.h"

#include "support/fail.h"
#include "support/files.h"
#include "support/text.h"

namespace attnjit::detail {

std::optional<bool> parse_switch(std::string_view text) {
  const std::string word = lower_case(trim(text));
  if (word == "0" || word == "false" || word == "off" || word == "no") return false;
  if (word == "1" || word == "true" || word == "on" || word == "yes") return true;
  return std::nullopt;
}

std::optional<bool> switch_in(const char* variable, std::string_view accepted) {
  const std::string value = environment(variable);
  const std::optional<bool> on = parse_switch(value);
  if (!on && !trim(value).empty()) refuse("{} is {}; accepted: {}", variable, quote(value), accepted);
  return on;
}

}  // namespace attnjit::detail
