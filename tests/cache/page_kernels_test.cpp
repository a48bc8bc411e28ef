// The library holds PagedCache's kernels as PTX. NVRTC 12.0 makes it, so that every driver of CUDA 12 takes it.
#include "runtime/page_kernels.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>

#include "codegen/syntax.h"
#include "jit/find_nvrtc.h"
#include "jit/nvrtc.h"
#include "plan/pages.h"
#include "support/files.h"
#include "support/formatted.h"
#include "support/text.h"

namespace attnjit::detail {
namespace {

/// Leaves out NVRTC's opening comment, and the variables that it declares and never uses.
std::string essential_ptx(std::string_view ptx) {
  const std::vector<std::string_view> words = words_of(ptx);
  const auto stands_once = [&](std::string_view word) { return std::ranges::count(words, word) == 1; };
  std::string kept;
  for (const std::string_view line : split(trim(ptx.substr(ptx.find(".version 8.0"))), '\n')) {
    const bool is_unused = line.starts_with(".global ") && stands_once(words_of(split(line, ' ').at(4)).at(0));
    if (!is_unused) kept.append(line).push_back('\n');
  }
  return kept;
}

TEST(PageKernels, HaveThePtxOfTheirTemplates) {
  const std::string folder = environment("ATTNJIT_TEST_NVRTC_12_0");
  if (folder.empty() && environment("CI").empty()) GTEST_SKIP() << "ATTNJIT_TEST_NVRTC_12_0 is not set";
  const Nvrtc nvrtc(find_nvrtc({.given = folder}), "sm_80", /*line_info=*/false);
  for (const auto& [recipe, held] : {list_pages_kernel(), move_rows_kernel()}) {
    const std::string& name = recipe.launch.name;
    const std::string ptx = essential_ptx(nvrtc.ptx(name, render_page_kernel(recipe)));
    if (ptx == held) continue;
    const auto file = std::filesystem::canonical("/proc/self/exe").replace_filename(name + ".inc");
    write_file(file,
               formatted("// Generated from templates/{} by tests/cache/page_kernels_test.cpp.\nR\"ptx({})ptx\"\n",
                         recipe.entry, ptx));
    ADD_FAILURE() << recipe.entry << " has changed: copy " << file << " to src/runtime/ptx/";
  }
}

}  // namespace
}  // namespace attnjit::detail
