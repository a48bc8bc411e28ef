#include "codegen/part.h"

#include <algorithm>
#include <set>
#include <stdexcept>

#include "codegen/chapters.h"
#include "codegen/templates.h"
#include "support/formatted.h"
#include "support/text.h"

namespace attnjit::detail {
namespace {

Part constants_part(std::string path, std::string about, const std::vector<Constant>& constants, bool verbatim) {
  Part part{.path = std::move(path), .about = std::move(about), .verbatim = verbatim};
  for (const Constant& constant : constants) {
    if (constant.is_file() && constant.reason.empty()) continue;
    std::string text = constant.is_file() ? formatted("// {} is {}", constant.name, constant.value)  //
                                          : constant.declaration();
    if (!constant.reason.empty()) text = formatted("{:<42}  // {}", text, constant.reason);
    for (const std::string_view line : split(text, '\n')) part.code.emplace_back(line);
  }
  return part;
}

class Collector {
 public:
  explicit Collector(const Recipe& recipe) : recipe_(recipe) {}

  void add(const std::string& path) {
    if (!seen_.insert(path).second) return;
    constexpr std::string_view directive = "#include ";
    const SourceFile file = find(path);
    Part part{.path = path, .verbatim = file.verbatim};
    bool in_about = true;
    for (const std::string_view line : split(trim(file.text), '\n')) {
      in_about = in_about && line.starts_with("//");
      const bool may_be_the_users = file.verbatim && !part.code.empty();
      if (in_about) {
        part.about += line.substr(2);
      } else if (!may_be_the_users && line.starts_with(directive)) {
        add(included(line.substr(directive.size())));
      } else if (may_be_the_users || (line != "#pragma once" && !line.starts_with("// clang-format o"))) {
        part.code.emplace_back(line);
      }
    }
    parts.push_back(std::move(part));
  }

  std::vector<Part> parts;

 private:
  SourceFile find(const std::string& path) const {
    for (const SourceFile& file : recipe_.generated) {
      if (file.path == path) return file;
    }
    for (const Template& file : embedded_templates()) {
      if (file.path == path) return {path, std::string(file.text)};
    }
    throw std::logic_error(formatted("there is no template {}", path));
  }

  std::string included(std::string_view name) const {
    if (name.starts_with('"')) return std::string(split(name, '"')[1]);
    for (const auto* constants : {&recipe_.facts, &recipe_.choices}) {
      const auto found = std::ranges::find(*constants, name, &Constant::name);
      if (found != constants->end()) return found->value;
    }
    throw std::logic_error(formatted("{} is given no file for {}", recipe_.entry, name));
  }

  const Recipe& recipe_;
  std::set<std::string> seen_;
};

}  // namespace

std::vector<Part> collect_parts(const Recipe& recipe) {
  Collector collector(recipe);
  std::vector<Part>& parts = collector.parts;
  collector.add("common/types.cuh");
  parts.push_back(constants_part("constants/facts", "From the spec and the target.", recipe.facts, false));
  parts.push_back(constants_part("constants/choices", "What the planner chose, and why.", recipe.choices, true));
  collector.add(recipe.entry);

  constexpr std::string_view placeholder = "KERNEL_NAME";
  for (std::string& line : parts.back().code) {
    const std::size_t at = line.find(placeholder);
    if (at != std::string::npos) line.replace(at, placeholder.size(), recipe.launch.name);
  }
  std::ranges::stable_sort(parts, {}, [](const Part& part) { return chapter_of(part.path); });
  return std::move(parts);
}

}  // namespace attnjit::detail
