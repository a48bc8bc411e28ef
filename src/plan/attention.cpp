// An attention plan: the scheduler, a prefill and a decode kernel of the target's family, the combining kernel,
// the survey that some masks need, and the copy that pays for some caches.
#include <algorithm>
#include <cmath>

#include "codegen/hooks.h"
#include "plan/copy.h"
#include "plan/facts.h"
#include "plan/family.h"
#include "plan/recipes.h"
#include "plan/walk.h"
#include "spec/limits.h"
#include "spec/traits.h"
#include "support/fail.h"

namespace attnjit::detail {
namespace {

/// What the scheduler needs to compare ways of splitting and ordering the work. The rates are an H100's; only their
/// ratios matter.
std::vector<Constant> cost_model(const Spec& spec, const Recipe& prefill, const Recipe& decode, Tuner& tuner) {
  constexpr double flops_per_sm = 5.5e12;
  constexpr double bytes_per_sm = 58e9;          // what one multiprocessor can read when the others leave memory alone
  constexpr double partial_bytes_per_sm = 17e9;  // all of them write at once, and `combine` then reads
  const double decode_bytes = decode.launch.tile_keys * key_bytes(spec);
  const double prefill_step_time =
      2.0 * prefill.launch.tile_rows * prefill.launch.tile_keys * (spec.head_dim + *spec.v_head_dim) / flops_per_sm;
  const double partial_row_time = 2.0 * sizeof(float) * *spec.v_head_dim / partial_bytes_per_sm;
  const auto percent = [&](const char* name, int usual) {
    return tuner.pick("schedule", name, {usual}, 0, 1000).value / 100.0;
  };
  const int section_mib = tuner.pick("schedule", "SECTION_MIB", {16}, 1, 1024).value;
  const auto steps = [](double bytes, double step_bytes) { return std::max(1L, std::lround(bytes / step_bytes)); };
  return {
      Constant::integer("SECTION_STEPS", steps(section_mib * kib * kib, prefill.launch.tile_keys * key_bytes(spec)),
                        "key tiles that stay in the L2 cache together"),
      Constant::integer("PREFILL_LEAST_STEPS", 2, "a shorter split costs more than it saves"),
      Constant::integer("DECODE_LEAST_STEPS", steps(128 * kib, decode_bytes), "a split reads at least 128 KiB"),
      Constant::real("PREFILL_ITEM_COST", percent("PREFILL_ITEM_PERCENT", 100),
                     "starting and ending an item, in steps"),
      Constant::real("DECODE_ITEM_COST", percent("DECODE_ITEM_PERCENT", 20) * 64 * kib / decode_bytes, "likewise"),
      Constant::real("PARTIAL_ROW_COST", percent("PARTIAL_ROW_PERCENT", 100) * partial_row_time / prefill_step_time,
                     "writing a row of a split prefill item and reading it back, in steps"),
      Constant::real("DECODE_TAIL_COST", percent("DECODE_TAIL_PERCENT", 5), "how far apart blocks finish, in items"),
      Constant::real("DECODE_STEP_COST",
                     percent("DECODE_STEP_PERCENT", 100) * (decode_bytes / bytes_per_sm) / prefill_step_time,
                     "a decode step at full speed, in prefill steps"),
  };
}

std::vector<Constant> sharing_choices(const Spec& spec, const Recipe& decode, Tuner& tuner) {
  const int step = decode.launch.tile_keys;
  const int bytes = key_bytes(spec) * *spec.kv_heads;
  const auto keys = [&](const char* name, const Pick& usual, int least) {
    return choice(name, tuner.pick("schedule", name, usual, least, limits::kv_len));
  };
  return {keys("PREFIX_LEAST_KEYS", {std::max(256, step), "that one branch of the page tables adds to another"}, step),
          keys("PREFIX_REQUEST_COST", {256, "the keys that could be read in the time that sharing costs a request"}, 0),
          keys("PREFIX_TOKEN_COST", {16 * kib * spec.heads / bytes, "and each of its tokens, to combine its rows"}, 0),
          keys("PREFIX_LEAST_SPARED", {16 * kib * kib / bytes, "a smaller gain is lost to an uneven finish"}, 0)};
}

Recipe small_kernel(const Spec& spec, const LaunchRecord& launch, std::string purpose, std::string summary) {
  Recipe recipe{.launch = launch,
                .purpose = std::move(purpose),
                .summary = std::move(summary),
                .entry = formatted("schedule/{}.cu", launch.name),
                .facts = item_facts(spec)};
  extend(recipe.facts, {
                           Constant::integer("THREADS", launch.threads),
                           Constant::integer("BLOCKS_PER_SM", launch.blocks_per_sm),
                           Constant::integer("SHARED_BYTES", launch.shared_bytes),
                       });
  return recipe;
}

std::vector<Constant> tile_facts(const Recipe& prefill, const Recipe& decode) {
  return {
      Constant::integer("PREFILL_ROWS", prefill.launch.tile_rows),
      Constant::integer("PREFILL_KEYS", prefill.launch.tile_keys),
      Constant::integer("DECODE_ROWS", decode.launch.tile_rows),
      Constant::integer("DECODE_KEYS", decode.launch.tile_keys),
  };
}

Recipe schedule_recipe(const Spec& spec, const Target& target, const Recipe& prefill, const Recipe& decode,
                       const std::optional<CopyRecipes>& copy, Tuner& tuner) {
  const LaunchRecord& copied = (copy ? copy->prefill : prefill).launch;
  Recipe recipe = small_kernel(
      spec, {.name = "schedule", .threads = 512, .shared_bytes = 86 * kib},
      "turns a batch's lengths into balanced work lists",
      "It cuts each request's query rows into items, and finds the steps of each. Where whole items would leave blocks "
      "idle, it splits their keys. Then it sorts them, longest first, into a list for prefill and one for decode.");
  extend(recipe.facts, score_facts(spec));
  extend(recipe.facts, tile_facts(prefill, decode));
  extend(recipe.facts,
         {
             Constant::integer("DECODE_REQUEST_ROWS", decode.launch.request_rows),
             Constant::integer("MAX_ROWS", limits::query_rows, "query tokens times heads"),
             Constant::flag("SHARES_KEYS", shares_keys(spec), "whether an item may serve several requests"),
             Constant::flag("COPIES", copy.has_value(), "whether prefill can run over a copy of its keys"),
             Constant::integer("COPIED_ROWS", copied.tile_rows),
             Constant::integer("COPIED_KEYS", copied.tile_keys),
         });
  recipe.choices = {walk_choice(spec), empty_items_choice(spec, Phase::prefill, target)};
  if (copy) recipe.choices.push_back(choice("COPY_LEAST_READS", copy->least_reads));
  if (shares_keys(spec)) extend(recipe.choices, sharing_choices(spec, decode, tuner));
  extend(recipe.choices, cost_model(spec, prefill, decode, tuner));
  return recipe;
}

/// Lists alone are little work, so small blocks take more of them at once.
Recipe survey_recipe(Spec spec, const Recipe& prefill, const Recipe& decode) {
  const bool looks_at_pairs = spec.mask.custom != CustomMask::none || surveys_mask_mod(spec);
  const int threads = looks_at_pairs ? 512 : 64;
  Recipe recipe = small_kernel(
      spec, {.name = "survey", .threads = threads, .shared_bytes = 11 * threads, .blocks_per_sm = 1024 / threads},
      "lists the tiles in which an item sees a key",
      "It goes through the units that an item's list names, or else through all of its tiles. Those that the masks "
      "hide get no step, and those that they show whole get a step that needs no mask.");
  extend(recipe.facts, score_facts(spec));
  extend(recipe.facts, tile_facts(prefill, decode));
  recipe.facts.push_back(Constant::flag("MASK_MOD_BY_HEAD", hook_uses(spec.mask_mod, "head")));
  spec.score_mod.clear();
  if (!surveys_mask_mod(spec)) spec.mask_mod.clear();
  recipe.generated.push_back(hooks(spec));
  return recipe;
}

/// Hopper's own decode kernel loads with TMA and takes 64 rows, so it keeps 16-bit caches and large groups.
bool streams_decode(const Spec& spec, const Target& target, Tuner& tuner) {
  const bool pays = target.arch != Arch::sm_90a || (quantised(*spec.kv_dtype) && item_heads(spec) <= 16);
  return tuner.pick("decode", "STREAMING", {can_stream(spec) && pays ? 1 : 0}, 0, can_stream(spec) ? 1 : 0).value != 0;
}

}  // namespace

Recipe check_recipe(const Spec& spec) {
  Recipe recipe =
      small_kernel(spec, {.name = "check", .threads = 1024, .shared_bytes = 33 * kib},
                   "finds the first request with a bad length, page id or list",
                   "It holds each request's lengths, offsets, lists and live page ids against the sizes of the "
                   "tensors, and writes the first value that lies outside its bounds.");
  extend(recipe.facts, score_facts(spec));
  return recipe;
}

std::vector<Recipe> attention_recipes(const Spec& spec, const Target& target, Tuner& tuner) {
  if (spec.dtype == DType::f32) {
    fail(ErrorCode::unsupported,
         "dtype is f32, which only cache writes take; attention accepts f16, bf16 and fp8_e4m3");
  }
  const auto plan = target.arch == Arch::sm_90a ? plan_hopper : plan_portable;
  Recipe prefill = plan(spec, Phase::prefill, target, tuner);
  Recipe decode = streams_decode(spec, target, tuner) ? plan_streaming(spec, target, tuner)
                                                      : plan(spec, Phase::decode, target, tuner);
  // Three blocks leave each thread the registers for a batch of loads.
  const Recipe combine =
      small_kernel(spec, {.name = "combine", .threads = 256, .shared_bytes = 144, .blocks_per_sm = 3},
                   "joins split results and clears padding rows",
                   "Where the keys of a row were split, it weighs the partial results by their "
                   "softmax sums and writes the row. Rows that belong to no request become 0.");
  const std::optional<CopyRecipes> copy = plan_copy(spec, target, tuner);
  std::vector<Recipe> recipes{schedule_recipe(spec, target, prefill, decode, copy, tuner), prefill, decode, combine};
  if (copy) recipes.insert(recipes.end(), {copy->copy, copy->prefill});
  if (is_surveyed(spec)) recipes.push_back(survey_recipe(spec, prefill, decode));
  return recipes;
}

}  // namespace attnjit::detail
