// A bundle's cubins are launched with the host's present structs, so a change to those must move the kernel ABI.
#include <gtest/gtest.h>

#include <map>
#include <string>

#include "codegen/launch_record.h"
#include "codegen/templates.h"
#include "support/digest.h"
#include "support/text.h"

namespace attnjit::test {
namespace {

/// The headers that both the host and the kernels compile, without their comments and blanks.
std::string shared_declarations() {
  std::map<std::string_view, std::string_view> headers;
  for (const auto& [path, text] : detail::embedded_templates()) {
    if (path.ends_with(".h")) headers[path] = text;
  }
  std::string code;
  for (const auto& [path, text] : headers) {
    for (const std::string_view line : detail::split(text, '\n')) code += line.substr(0, line.find("//"));
  }
  std::erase(code, ' ');
  return code;
}

TEST(KernelAbi, MovesWithTheSharedStructs) {
  const std::map<int, std::string> digests = {{2, "9edffca1bd87199b585168445b1ec69f"}};
  ASSERT_EQ(digests.rbegin()->first, detail::kernel_abi) << "add a row for the new kernel ABI";
  EXPECT_EQ(detail::digest(shared_declarations()), digests.rbegin()->second)
      << "a shared struct has changed: raise kernel_abi and add a row for it, and leave the released rows as they are";
}

}  // namespace
}  // namespace attnjit::test
