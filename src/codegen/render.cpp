#include "codegen/render.h"

#include <fmt/ranges.h>

#include "codegen/branches.h"
#include "codegen/layout.h"
#include "codegen/opening.h"
#include "codegen/part.h"
#include "codegen/syntax.h"
#include "codegen/unused.h"
#include "support/formatted.h"
#include "support/text.h"

namespace attnjit::detail {

std::string render(const Recipe& recipe, const Spec& spec, Arch arch) {
  std::vector<Part> parts = collect_parts(recipe);
  drop_dead_branches(parts, recipe);
  drop_unused(parts);

  std::vector<Entry> contents;
  Lines lines;
  for (const Part& part : parts) {
    lines.emplace_back();
    contents.push_back({part.path, lines.size() + 1});
    add_wrapped(lines, formatted("{}{} ", part_prefix, part.path), "//", split(trim(part.about), ' '));
    const Lines code = part.verbatim ? part.code : closed_up(part.code);
    if (lines.size() > contents.back().line && is_comment(code.front())) lines.emplace_back();
    lines.insert(lines.end(), code.begin(), code.end());
  }
  const std::string body = formatted("{}\n", fmt::join(lines, "\n"));
  return opening_comment(recipe, spec, arch, contents, body) + body;
}

}  // namespace attnjit::detail
