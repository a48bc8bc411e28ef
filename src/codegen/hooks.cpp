#include "codegen/hooks.h"
#include "support/formatted.h"

namespace attnjit::detail {
namespace {

std::string hook_function(const Spec& spec, std::string_view result, std::string_view name,
                          const std::string& expression) {
  if (expression.empty()) return {};
  std::string arrays;
  for (std::size_t i = 0; i < spec.tensors.size(); ++i) {
    arrays += formatted(
        "  [[maybe_unused]] const HookArray<{0}> {1}{{attnjit_tensors.all.at[{2}], attnjit_tensors.counts}};\n",
        tag_of(spec.tensors[i].dtype), spec.tensors[i].name, i);
  }
  return formatted(
      "\nDEVICE {0} {1}(HookCall attnjit_tensors, float score, int request, int head, int q_pos, int kv_pos) "
      "{{\n{2}  return (\n// begin {1}\n{3}\n// end {1}\n  );\n}}\n",
      result, name, arrays, expression);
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
