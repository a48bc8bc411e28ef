// The recipe of a wgmma kernel: its shape, how its groups overlap, and how they share the registers.
#include <algorithm>

#include "codegen/wgmma.h"
#include "plan/facts.h"
#include "plan/hopper_shape.h"
#include "plan/walk.h"
#include "support/formatted.h"

namespace attnjit::detail {
namespace {

/// A softcap doubles the work of the special function units. With 128 columns that takes as long as the products.
bool bound_by_softcap(const HopperShape& shape) {
  return shape.spec.softcap && shape.consumer_groups() == 2 && shape.columns() == 128;
}

/// How many of a step's exponentials are taken before the previous step's weights have left their registers.
Pick preferred_head_start(const HopperShape& shape) {
  if (shape.maxima_first()) {
    return shape.columns() > 128 || shape.consumer_groups() == 3
               ? Pick{0, "the search for the maxima runs under the value product"}
               : Pick{shape.keys.value / 2 - 4, "exponentials take the registers of their scores"};
  }
  const bool pays = shape.consumer_groups() < 3 && shape.built_in_scores() && !bound_by_softcap(shape) &&
                    (shape.loader != Loader::preparing || shape.fp8());
  const int for_positions = has_alibi(shape.spec) ? 12 : rotates_on_read(shape.spec) ? 4 : 0;
  const int room = (shape.columns() <= 128 && !shape.fp8() ? 24 : 12) - for_positions;
  if (!pays || room == 0) return {0, "the softmax waits for the value product"};
  return {std::min(room, shape.keys.value / 2 - 4),
          "exponentials that run under the value product, in spare registers"};
}

Pick preferred_holding(const HopperShape& shape) {
  if (bound_by_softcap(shape)) return {1, "the groups' tanh must not coincide"};
  if (shape.spec.bias && shape.consumer_groups() == 2 && shape.columns() == 128) {
    return {1, "the groups' work on the bias must not coincide"};
  }
  return {0, "the next group starts as soon as it can"};
}

/// A second form of an item's first step costs compile time: too much with hooks, and in vain in decode.
bool halves_first_step(const HopperShape& shape) {
  return shape.keys.value % 64 == 0 && !has_hooks(shape.spec) && !is_indexed(shape.spec) && !shape.decode();
}

std::vector<Constant> overlap_choices(const HopperShape& shape, const char* kernel, Tuner& tuner) {
  const Pick opens_early = shape.spec.mask.range || is_surveyed(shape.spec)
                               ? Pick{1, "an item's ranges or records load under the last item's value product"}
                               : Pick{0, "an item's keys follow from arithmetic"};
  return {flag_choice("OPENS_EARLY", tuner.pick(kernel, "OPENS_EARLY", opens_early, 0, 1)),
          choice("HEAD_START",
                 tuner.pick(kernel, "HEAD_START", preferred_head_start(shape), 0, shape.keys.value / 2 - 4, 4)),
          flag_choice("HOLDS_TURN", tuner.pick(kernel, "HOLDS_TURN", preferred_holding(shape), 0, 1))};
}

/// Only a kernel that has a bias or mask bits to load shows this choice.
void add_loads_early(Recipe& recipe, const HopperShape& shape, const char* kernel, Tuner& tuner) {
  if (!shape.spec.bias && shape.spec.mask.custom == CustomMask::none) {
    recipe.facts.push_back(Constant::flag("LOADS_EARLY", false));
    return;
  }
  const Pick early = shape.loader == Loader::preparing
                         ? Pick{0, "the producer leaves too few registers to hold a step's loads for longer"}
                         : Pick{1, "a step's bias or mask bits load under the softmax of the step before"};
  recipe.choices.push_back(flag_choice("LOADS_EARLY", tuner.pick(kernel, "LOADS_EARLY", early, 0, 1)));
}

int producer_registers(const HopperShape& shape) {
  if (shape.threads() == 512) return 32;
  if (shape.loaders.value == 256) return 128;
  if (shape.loader == Loader::widening) return 104;
  if (shape.loader == Loader::latents) return 88;
  if (shape.wide && is_indexed(shape.spec) && shape.built_in_scores()) return 88;
  const bool widens_long_queries = shape.spec.dtype == DType::fp8_e4m3 && shape.spec.head_dim > 128;
  if (shape.loader == Loader::preparing)
    return rotates_on_read(shape.spec) || shape.fp8() || widens_long_queries ? 88 : 72;
  if (shape.maxima_first()) return 24;
  return shape.wide || rotates_on_read(shape.spec) ? 56 : 40;
}

/// A block of three or four groups starts with too few registers for a consumer, so the producer gives up some.
std::vector<Constant> register_choices(const HopperShape& shape, Tuner& tuner) {
  const int groups = shape.threads() / 128;
  const int at_launch = 512 / groups / 8 * 8;
  const int producers = shape.loaders.value / 128;
  const Pick producer = groups == 2
                            ? Pick{0, "both groups have all that they can use"}
                            : tuner.pick(kernel_name(shape.phase), "PRODUCER_REGISTERS",
                                         {producer_registers(shape), "enough for its loader"}, 24, at_launch, 8);
  const int rest = (groups * at_launch - producers * producer.value) / shape.consumer_groups() / 8 * 8;
  return {choice("PRODUCER_REGISTERS", producer),
          Constant::integer("CONSUMER_REGISTERS", groups == 2 ? 0 : std::min(rest, 240),
                            groups == 2 ? "left as at launch" : "the rest of the register file")};
}

Constant loader_choice(const HopperShape& shape) {
  const auto file = [](const char* name, const char* reason) {
    return Constant::file("LOADER", formatted("hopper/load_{}.cuh", name), reason);
  };
  switch (shape.loader) {
    case Loader::tma:
      return file("tma", "pages hold whole groups of 8 rows");
    case Loader::gather:
      return file("gather", "TMA needs runs of 8 adjacent rows");
    case Loader::copied:
      return shape.leaves_keys() ? file("transposed", "`copy` has transposed V")
                                 : file("copied", "`copy` has prepared the tiles");
    case Loader::latents:
      return file("latents", "only the values must be widened");
    case Loader::widening:
      return file("widening", "K must be widened, and there is no room to stage it");
    case Loader::preparing:
      break;
  }
  return file("prepared", "K or V must be widened, rotated or transposed on the way");
}

}  // namespace

Recipe plan_hopper(const Spec& spec, Phase phase, const Target& target, Tuner& tuner) {
  const HopperShape shape = choose_hopper_shape(spec, phase, target, tuner);
  Recipe recipe = attention_recipe(spec, phase, shape.operands);
  recipe.entry = "hopper/attention.cu";
  recipe.launch = {.name = kernel_name(phase),
                   .threads = shape.threads(),
                   .shared_bytes = shape.shared_bytes(),
                   .tile_rows = shape.rows.value,
                   .tile_keys = shape.keys.value,
                   .request_rows = shape.decode() ? shape.rows.value : 0,
                   .box_rows = shape.box_keys()};
  recipe.generated.push_back(
      wgmma_shapes({shape.operands.scores, shape.keys.value, shape.queries_in_registers.value != 0},
                   {shape.operands.values, shape.columns(), true}));

  extend(recipe.choices, {
                             held_steps_choice(spec, true),
                             choice("ROWS", shape.rows),
                             choice("KEYS", shape.keys),
                             Constant::integer("COLUMNS", shape.columns(), "of V, for each consumer group"),
                             choice("STAGES", shape.stages),
                             choice("QUERY_STAGES", shape.query_stages),
                             flag_choice("QUERIES_IN_REGISTERS", shape.queries_in_registers),
                             loader_choice(shape),
                             choice("LOADERS", shape.loaders),
                         });
  if (shape.loader == Loader::preparing) recipe.choices.push_back(flag_choice("TMA_FETCHER", shape.tma_fetcher));
  if (shape.box_keys() > 0) {
    extend(recipe.choices, {Constant::integer("BOX_KEYS", shape.box_keys(), "the most keys that always share a page"),
                            Constant::flag("READ_ONCE", shape.decode(), "whether K and V leave the L2 cache first")});
  }
  if (shape.wide) {
    recipe.choices.push_back(choice("PARTS", shape.parts));
  } else {
    extend(recipe.choices, overlap_choices(shape, kernel_name(phase), tuner));
    add_loads_early(recipe, shape, kernel_name(phase), tuner);
  }
  recipe.choices.push_back(empty_items_choice(spec, phase, target));
  recipe.choices.push_back(prefetch_choice(spec, phase, target, 1, tuner));
  if (shape.loader == Loader::preparing) recipe.choices.push_back(choice("LOOKAHEAD", shape.lookahead));
  if (shape.fp8()) {
    extend(recipe.choices,
           {Constant::integer("CARRY_STEPS", 512 / shape.keys.value, "FP8 sums lose under 1% over this many"),
            choice("CARRY_BITS", shape.carry_bits)});
  }
  extend(recipe.choices, register_choices(shape, tuner));

  extend(recipe.facts,
         {
             Constant::flag("WIDE", shape.wide),
             Constant::flag("HALVES_FIRST_STEP", halves_first_step(shape)),
             Constant::flag("MAXIMA_FIRST", shape.maxima_first()),
             {"using", "OwnSoftmax",
              shape.maxima_first() ? "class MaximaFirst"
              : shape.fp8()        ? "class Fp8Softmax"
                                   : "class Softmax",
              ""},
             Constant::flag("VALUES_TRAIL", !shape.takes_turns_with_values()),
             Constant::flag("WIDENS_VALUES", shape.loader == Loader::latents),
             Constant::integer("COPIED_KEYS", shape.keys.value),
             Constant::integer("COPIED_KEY_BYTES", shape.copied_key_bytes()),
             Constant::flag("WIDENS_IN_PLACE", shape.loader == Loader::widening),
             Constant::file("PRODUCER", is_indexed(spec) ? "hopper/list_producer.cuh" : "hopper/producer.cuh"),
             Constant::file("CONSUMER", shape.wide ? "hopper/wide_consumer.cuh" : "hopper/consumer.cuh"),
             Constant::file("FETCHER", shape.tma_fetcher.value ? "hopper/fetch_boxes.cuh" : "hopper/fetch_gather.cuh"),
             Constant::integer("THREADS", shape.threads()),
             Constant::integer("BLOCKS_PER_SM", 1),
             Constant::integer("QUERY_BYTES", shape.query_bytes()),
             Constant::integer("KEY_BYTES", shape.key_tile_bytes()),
             Constant::integer("VALUE_BYTES", shape.value_tile_bytes()),
             Constant::integer("TEAM_SLOT_BYTES", shape.team_slot()),
             Constant::integer("SCRATCH_BYTES", shape.scratch_bytes()),
             Constant::integer("SHARED_BYTES", shape.shared_bytes()),
         });
  return recipe;
}

}  // namespace attnjit::detail
