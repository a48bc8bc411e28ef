#include "codegen/render.h"

#include <algorithm>
#include <cctype>
#include <set>
#include <stdexcept>
#include <vector>

#include "codegen/templates.h"
#include "spec/used_keys.h"
#include "support/digest.h"
#include "support/formatted.h"

namespace attnjit::detail {
namespace {

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find('\n'), text.size());
    lines.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return lines;
}

std::string section(std::string_view path, std::string_view text) {
  return formatted("\n{}{}\n{}", section_prefix, path, text);
}

bool mentions(std::string_view text, std::string_view word) {
  const auto in_word = [&](std::size_t at) {
    return at < text.size() && (std::isalnum(static_cast<unsigned char>(text[at])) != 0 || text[at] == '_');
  };
  for (std::size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1)) {
    if (!in_word(at - 1) && !in_word(at + word.size())) return true;
  }
  return false;
}

/// Follows a template's includes, and gives each file once, after all that it needs.
class Inliner {
 public:
  explicit Inliner(const Recipe& recipe) : recipe_(recipe) {}

  std::string expand(std::string_view path) {
    if (!seen_.insert(path).second) return {};
    constexpr std::string_view directive = "#include \"";
    constexpr std::string_view kernel_name = "KERNEL_NAME";
    std::string included;
    std::string own;
    bool in_hooks = false;  // From the first hook on, a line may be the user's, and is never a directive.
    for (const std::string_view line : lines_of(text_of(path))) {
      in_hooks = in_hooks || line == "// begin score_mod" || line == "// begin mask_mod";
      if (!in_hooks && line.starts_with(directive)) {
        const std::string_view rest = line.substr(directive.size());
        if (wanted(rest)) included += expand(rest.substr(0, rest.find('"')));
      } else if (const std::size_t at = line.find(kernel_name); at != std::string_view::npos && path == recipe_.entry) {
        own.append(std::string(line).replace(at, kernel_name.size(), recipe_.launch.name)).push_back('\n');
      } else if (in_hooks || (line != "#pragma once" && !line.starts_with("// clang-format o"))) {
        own.append(line).push_back('\n');
      }
    }
    return included + section(path, own);
  }

 private:
  std::string_view text_of(std::string_view path) const {
    for (const GeneratedFile& file : recipe_.generated) {
      if (file.path == path) return file.text;
    }
    for (const Template& file : embedded_templates()) {
      if (file.path == path) return file.text;
    }
    throw std::logic_error(formatted("there is no template {}", path));
  }

  bool wanted(std::string_view include) const {
    constexpr std::string_view marker = "// if ";
    const std::size_t at = include.find(marker);
    if (at == std::string_view::npos) return true;
    const std::string_view condition = include.substr(at + marker.size());
    return condition.starts_with('!') ? !flag(condition.substr(1)) : flag(condition);
  }

  bool flag(std::string_view name) const {
    for (const auto* constants : {&recipe_.facts, &recipe_.choices}) {
      for (const Constant& constant : *constants) {
        if (constant.name == name) return constant.value == "true";
      }
    }
    throw std::logic_error(formatted("{} has no flag {}", recipe_.entry, name));
  }

  const Recipe& recipe_;
  std::set<std::string_view> seen_;
};

std::string declaration(const Constant& constant) {
  if (constant.type == "using") return formatted("using {} = {};", constant.name, constant.value);
  if (constant.type.ends_with("[]")) {
    const std::string_view element(constant.type.data(), constant.type.size() - 2);
    return formatted("__device__ const {} {}[] = {};", element, constant.name, constant.value);
  }
  return formatted("constexpr {} {} = {};", constant.type, constant.name, constant.value);
}

std::string commented(const Constant& constant) {
  if (constant.reason.empty()) return declaration(constant) + "\n";
  return formatted("{:<42}  // {}\n", declaration(constant), constant.reason);
}

std::string constants(const Recipe& recipe, std::string_view code) {
  std::string uncommented;
  for (const std::string_view line : lines_of(code))
    uncommented.append(line.substr(0, line.find("//"))).push_back('\n');
  std::string text = "// From the spec and the target.\n";
  for (const Constant& fact : recipe.facts) {
    if (mentions(uncommented, fact.name)) text += commented(fact);
  }
  text += "\n// Chosen by the planner.\n";
  for (const Constant& choice : recipe.choices) text += commented(choice);
  return section("constants", text);
}

/// JSON escapes line ends, and no line of it ends in a backslash, so nothing in a spec can leave the comment.
/// The digest ties an edited copy to the source that it was made from.
std::string header(const Recipe& recipe, const Spec& spec, Arch arch, std::string_view body) {
  std::string text = formatted(
      "// {}: {}.\n//\n// Generated by attnjit for {} (source {:.8}). This file is the whole kernel: constants first, "
      "then\n"
      "// building blocks from single instructions upwards, and the entry point last. What it uses of its spec:\n//\n",
      recipe.launch.name, recipe.purpose, name(arch), digest(body));
  const std::string json = used_keys(spec, recipe.launch.name);
  for (const std::string_view line : lines_of(json)) text += formatted("//   {}\n", line);
  return text;
}

}  // namespace

std::string render(const Recipe& recipe, const Spec& spec, Arch arch) {
  Inliner inliner(recipe);
  const std::string types = inliner.expand("common/types.cuh");
  const std::string code = inliner.expand(recipe.entry);
  const std::string body = types + constants(recipe, code) + code;
  return header(recipe, spec, arch, body) + body;
}

}  // namespace attnjit::detail
