// Everything that serving a model can need compiled.
#include <algorithm>

#include "attnjit/model.h"
#include "spec/traits.h"

namespace attnjit {
namespace {

/// For an engine that normalises and rotates Q and K itself, as vLLM does. Attention is the same.
Spec plain_write(Spec spec) {
  if (detail::rotates_on_write(spec)) spec.position_encoding = {};
  spec.append = {.input_dtype = spec.append.input_dtype};
  return spec.resolved();
}

/// For prefill over keys that were just expanded from latents: causal for new tokens, and unmasked for cached ones.
Spec contiguous(const Spec& spec, bool causal) {
  Spec form = Deployment{.page_size = 0}.apply(spec);
  form.mask = {.causal = causal};
  form.select.reset();  // A sparse model takes this path only while every key is picked.
  return form.resolved();
}

/// Long prompts over an e4m3 cache are faster with quantised queries.
Spec with_fp8_queries(Spec spec) {
  spec.dtype = DType::fp8_e4m3;
  return spec.resolved();
}

}  // namespace

std::vector<ModelPart> Model::parts(std::optional<int> index) const {
  using enum Operation;
  std::vector<ModelPart> parts;
  const auto add = [&](const Spec& spec, std::initializer_list<Operation> operations) {
    for (const Operation operation : operations) {
      const ModelPart part{spec, operation};
      if (std::ranges::count(parts, part) == 0) parts.push_back(part);
    }
  };
  for (int i = 0; i < layers(); ++i) {
    if (!has_attention(i) || i != index.value_or(i)) continue;
    if (latent()) {
      // mla_expand does not quantise, so prefill over a quantised latent cache may well run in 16 bits.
      const Spec expanded = layer(i);
      const Spec wide = Deployment{.dtype = expanded.out_dtype, .kv_dtype = expanded.out_dtype}.apply(expanded);
      add(wide, {attention, check, mla_expand, merge});
      for (const bool causal : {true, false}) add(contiguous(wide, causal), {attention});
      if (expanded.kv_dtype != expanded.out_dtype) add(expanded, {attention, check, append, merge});
      add(absorbed(i), {attention, check, mla_append, mla_gather, merge});
      add(plain_write(absorbed(i)), {mla_append});
    } else {
      add(layer(i), {attention, check, append, merge});
      add(plain_write(layer(i)), {append});
      if (layer(i).kv_dtype == DType::fp8_e4m3) add(with_fp8_queries(layer(i)), {attention});
    }
  }
  if (parts.empty()) layer(index.value_or(0));  // Says why.
  return parts;
}

}  // namespace attnjit
