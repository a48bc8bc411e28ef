#include "codegen/hooks.h"

#include <algorithm>

#include "spec/hooks.h"
#include "support/formatted.h"

namespace attnjit::detail {
namespace {

/// Declares what the expression uses besides its parameters. An input of the spec's hides a name of ours.
std::string declarations(const Spec& spec, const std::string& expression) {
  std::string text;
  std::vector<std::string_view> declared;
  const auto declare = [&](std::string_view type, std::string_view name, std::string_view value) {
    if (!hook_uses(expression, name) || std::ranges::count(declared, name) > 0) return;
    declared.push_back(name);
    text += formatted("  [[maybe_unused]] const {} {}{{{}}};\n", type, name, value);
  };
  for (std::size_t i = 0; i < spec.tensors.size(); ++i) {
    const HookTensor& tensor = spec.tensors[i];
    declare(formatted("HookArray<{}, {}>", tag_of(tensor.dtype), tensor.rank), tensor.name,
            formatted("attnjit_tensors.inputs.tensors[{}], attnjit_tensors.counts", i));
  }
  for (std::size_t i = 0; i < spec.scalars.size(); ++i) {
    const std::string_view type = spec.scalars[i].dtype == DType::f32 ? "float" : "int";
    declare(type, spec.scalars[i].name, formatted("attnjit_tensors.{}_at({})", type, i));
  }
  declare("int", "q_index", "attnjit_tensors.q_index");
  declare("int", "q_len", "attnjit_tensors.request.q_len");
  declare("int", "kv_len", "attnjit_tensors.request.kv_len");
  return text;
}

std::string hook_function(const Spec& spec, std::string_view result, std::string_view name,
                          const std::string& expression) {
  if (expression.empty()) return {};
  return formatted(
      "\nDEVICE {0} {1}(HookCall attnjit_tensors, float score, int request, int head, int q_pos, int kv_pos) "
      "{{\n{2}  return (\n// begin {1}\n{3}\n// end {1}\n  );\n}}\n",
      result, name, declarations(spec, expression), expression);
}

}  // namespace

SourceFile hooks(const Spec& spec) {
  return {"attention/hooks.cuh",
          "// The spec's own expressions.\n#include \"attention/hook_array.cuh\"\n" +
              hook_function(spec, "float", "score_mod", spec.score_mod) +
              hook_function(spec, "bool", "mask_mod", spec.mask_mod),
          true};
}

}  // namespace attnjit::detail
