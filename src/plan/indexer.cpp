// A `select` plan: one kernel scores the candidates, and one picks the best of each list.
#include <algorithm>
#include <bit>

#include "codegen/wgmma.h"
#include "plan/facts.h"
#include "plan/family.h"
#include "plan/recipes.h"
#include "support/fail.h"

namespace attnjit::detail {
namespace {

Recipe indexer_recipe(const Spec& spec, const LaunchRecord& launch, std::string purpose, std::string summary) {
  Spec layout = spec.index_cache();
  layout.page_size = spec.page_size;  // A page table counts keys, not rows of the index cache.
  Recipe recipe{.launch = launch,
                .purpose = std::move(purpose),
                .summary = std::move(summary),
                .entry = formatted("indexer/{}.cu", launch.name),
                .facts = layout_facts(layout)};
  extend(recipe.facts, score_facts(spec));
  extend(recipe.facts, {
                           Constant::flag("RELU_SUM", spec.indexer->score == IndexScore::relu_sum,
                                          "otherwise a unit's score is its largest dot product"),
                           Constant::integer("FIRST_UNITS", spec.indexer->first, "that are always picked"),
                           Constant::integer("LAST_UNITS", spec.indexer->last, "likewise"),
                           Constant::flag("MROPE", false),
                           Constant::integer("THREADS", launch.threads),
                           Constant::integer("SHARED_BYTES", launch.shared_bytes),
                       });
  return recipe;
}

Recipe score_recipe(const Spec& spec, const Target& target, Tuner& tuner) {
  const Indexer& indexer = *spec.indexer;
  const bool hopper = target.arch == Arch::sm_90a;
  const DType operand = indexer.dtype == DType::fp8_e4m3 && !hopper ? DType::f16 : indexer.dtype;
  const int heads = static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::max(indexer.heads, 8))));
  const int columns = tuner.pick("score", "COLUMNS", {std::max(heads, 64)}, std::max(heads, 64), 128, 64).value;
  const int token_bytes = tile_bytes(heads, indexer.head_dim, operand), product_tokens = columns / heads;
  const int query_bytes = hopper ? 96 * kib : 64 * kib;
  const int fitting = std::clamp(query_bytes / token_bytes, product_tokens, 32) / product_tokens * product_tokens;
  const Pick tokens = tuner.pick("score", "TILE_TOKENS", {fitting, "so many queries share each load of keys"},
                                 product_tokens, fitting, product_tokens);
  const int shared_bytes = tokens.value * (token_bytes + 4 * heads + 32);
  const int operand_registers = indexer.head_dim * (bits(operand) + bits(indexer.dtype)) / 64 + columns / 2;
  const int blocks = operand_registers <= 80 && 2 * (shared_bytes + kib) <= target.shared_bytes_per_sm() ? 2 : 1;

  Recipe recipe = indexer_recipe(
      spec,
      {.name = "score",
       .threads = 256,
       .shared_bytes = shared_bytes,
       .blocks_per_sm = blocks,
       .tile_rows = tokens.value},
      "scores the units that each query may pick",
      "Keys are the rows of its products and (token, head) pairs the columns, so the heads of a token meet in the "
      "registers of a quad. A query with no more candidates than its list holds gets no scores.");
  recipe.choices = {hopper ? Constant::file("PRODUCT", "indexer/wgmma_product.cuh", "this target has wgmma")
                           : Constant::file("PRODUCT", "indexer/mma_product.cuh", "this target has mma.sync"),
                    Constant::integer("COLUMNS", columns, "of one product"), choice("TILE_TOKENS", tokens),
                    Constant::integer("BLOCKS_PER_SM", blocks, "as many as registers and shared memory allow")};
  extend(recipe.facts, {
                           Constant::alias("OperandType", operand, "Q and K on the tensor cores"),
                           Constant::integer("PADDED_HEADS", heads),
                           Constant::integer("QUERY_BYTES", tokens.value * token_bytes),
                       });
  if (hopper) recipe.generated.push_back(wgmma_shapes({operand, columns, true}, {operand, columns, true}));
  return recipe;
}

Recipe pick_recipe(const Spec& spec) {
  const int shortlist = spec.select->count <= 512 ? 4096 : 8192;
  Recipe recipe = indexer_recipe(
      spec, {.name = "pick", .threads = 512, .shared_bytes = 9 * kib + 8 * shortlist, .blocks_per_sm = 2},
      "lists the units with the highest scores",
      "The choice is exact. Of equal scores the earlier unit wins, and a list is in the "
      "order of its units.");
  recipe.choices = {Constant::integer("SHORTLIST", shortlist, "room for the picks and for a sample's error")};
  recipe.facts.push_back(Constant::integer("BLOCKS_PER_SM", recipe.launch.blocks_per_sm));
  return recipe;
}

}  // namespace

std::vector<Recipe> select_recipes(const Spec& spec, const Target& target, Tuner& tuner) {
  if (!spec.indexer) fail(ErrorCode::unsupported, "operation select does not fit this spec: it has no indexer");
  return {score_recipe(spec, target, tuner), pick_recipe(spec)};
}

}  // namespace attnjit::detail
