#include "spec/used_keys.h"

#include <algorithm>

#include "spec/print.h"
#include "spec/traits.h"
#include "support/text.h"

namespace attnjit::detail {
namespace {

struct Use {
  std::string_view users, keys;
};

// clang-format off
constexpr Use uses[] = {
    {"attention prefill decode",
     "heads kv_heads head_dim v_head_dim dtype kv_dtype kv_scales out_dtype page_size mask select scale softcap bias "
     "sinks position_encoding shared_kv score_mod mask_mod tensors scalars batch_invariant"},
    {"schedule",
     "heads kv_heads head_dim v_head_dim dtype kv_dtype kv_scales page_size mask select bias position_encoding "
     "shared_kv score_mod mask_mod batch_invariant"},
    {"survey",            "heads kv_heads page_size mask select bias mask_mod tensors scalars"},
    {"combine",           "heads kv_heads v_head_dim out_dtype select"},
    {"check",             "page_size mask select bias"},
    {"select score pick", "page_size mask select indexer"},
    {"merge",             "heads v_head_dim out_dtype"},
    {"append mla_append",
     "heads kv_heads head_dim v_head_dim dtype kv_dtype kv_scales page_size position_encoding shared_kv append"},
    {"mla_gather",        "head_dim kv_dtype kv_scales page_size append"},
    {"mla_expand",        "heads head_dim v_head_dim kv_dtype page_size"},
    {"list_pages move_rows", ""},
};
// clang-format on

bool lists(std::string_view words, std::string_view word) { return std::ranges::count(split(words, ' '), word) > 0; }

/// A position encoding belongs either to attention or to the cache write, and a gather uses only `input_dtype`.
Spec own_part(Spec spec, std::string_view user) {
  if (rotates_on_write(spec) != user.ends_with("append")) spec.position_encoding = {};
  if (!user.ends_with("append")) spec.append = {.input_dtype = spec.append.input_dtype};
  return spec;
}

std::string_view keys_used_with_select(std::string_view user) {
  if (user == "check") return "heads kv_heads";        // how many lists there are
  if (user == "schedule") return "position_encoding";  // whether the lists are gathered or surveyed
  return "";
}

}  // namespace

std::string used_keys(const Spec& spec, std::string_view user) {
  const auto use = std::ranges::find_if(uses, [&](const Use& each) { return lists(each.users, user); });
  if (use == std::end(uses)) return compact_json(spec, [](std::string_view) { return true; });
  const std::string_view more = spec.select ? keys_used_with_select(user) : "";
  return compact_json(own_part(spec, user),
                      [&](std::string_view key) { return lists(use->keys, key) || lists(more, key); });
}

}  // namespace attnjit::detail
