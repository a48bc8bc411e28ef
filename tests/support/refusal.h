#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string_view>

#include "attnjit/error.h"

namespace attnjit::test {

inline testing::AssertionResult mentions(std::string_view text, std::string_view part) {
  if (text.find(part) != std::string_view::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "\"" << part << "\" is not in: " << text;
}

/// Whether the call throws an Error with this code and with `part` in its message.
inline testing::AssertionResult fails_with(ErrorCode code, std::string_view part, const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    if (error.code() == code) return mentions(error.what(), part);
    return testing::AssertionFailure() << "the code is " << static_cast<int>(error.code()) << ": " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown, and \"" << part << "\" was expected";
}

}  // namespace attnjit::test
