// Shapes the wgmma kernel. Registers bound the key tile, and shared memory then bounds the stages.
#include <algorithm>
#include <numeric>

#include "codegen/wgmma.h"
#include "plan/facts.h"
#include "plan/family.h"
#include "spec/traits.h"
#include "support/arithmetic.h"
#include "support/fail.h"

namespace attnjit::detail {
namespace {

constexpr int bookkeeping_bytes = 1536;  // the mailbox and the barriers

enum class Loader { tma, gather, preparing };

struct HopperShape {
  const Spec& spec;
  Operands operands;
  bool decode = false;
  bool wide = false;
  Loader loader = Loader::tma;
  Pick rows{}, keys{}, stages{}, loaders{}, tma_fetcher{}, lookahead{}, query_stages{}, queries_in_registers{};

  bool fp8() const { return operands.scores == DType::fp8_e4m3; }
  bool widened() const { return *spec.kv_dtype != operands.scores; }
  int consumer_groups() const { return wide ? 2 : rows.value / 64; }
  int threads() const { return loaders.value + 128 * consumer_groups(); }
  int columns() const { return wide ? round_up(*spec.v_head_dim, 128) / 2 : *spec.v_head_dim; }
  int all_columns() const { return wide ? 2 * columns() : columns(); }
  int box_keys() const {
    if (tma_fetcher.value) return std::gcd(spec.page_size, keys.value * 32 / loaders.value);  // a warp's part
    return loader == Loader::tma ? std::gcd(spec.page_size, keys.value) : 0;
  }
  int team_slot() const {
    const int team_keys = keys.value * 8 / loaders.value;
    if (!fp8() && !tma_fetcher.value) return team_slot_bytes(spec, team_keys);
    return tile_bytes(team_keys, fp8() ? columns() : std::max(spec.head_dim, *spec.v_head_dim), *spec.kv_dtype);
  }
  int slot_bytes() const { return team_slot() * loaders.value / 8; }

  int query_bytes() const { return tile_bytes(rows.value, spec.head_dim, operands.scores); }
  int key_tile_bytes() const {
    return tile_bytes(keys.value, std::max(spec.head_dim, spec.shared_kv ? all_columns() : 0), operands.scores);
  }
  int value_tile_bytes() const { return spec.shared_kv ? 0 : tile_bytes(keys.value, all_columns(), operands.values); }
  int stage_bytes() const { return key_tile_bytes() + value_tile_bytes(); }
  int scratch_bytes() const {
    const int exchange = wide ? 128 * (keys.value + 8) : 0;
    const int carry = fp8() ? rows.value * columns() * 4 : 0;
    const int barriers = tma_fetcher.value ? 16 * loaders.value / 32 : 0;
    return std::max(16, lookahead.value * (slot_bytes() + barriers) + exchange + carry);
  }
  int shared_bytes() const {
    return query_stages.value * query_bytes() + stages.value * stage_bytes() + scratch_bytes() + bookkeeping_bytes;
  }
};

/// FP8 tensor cores pay in prefill, and serve the shapes whose fp32 totals fit in shared memory.
Operands choose_operands(const Spec& spec, Phase phase) {
  const bool stored = spec.dtype == DType::fp8_e4m3 && *spec.kv_dtype == DType::fp8_e4m3;
  const bool fits =
      spec.head_dim % 16 == 0 && spec.head_dim <= 256 && *spec.v_head_dim % 16 == 0 && *spec.v_head_dim <= 128;
  if (phase == Phase::prefill && stored && fits && !spec.shared_kv && !rotates_on_read(spec)) {
    return {DType::fp8_e4m3, DType::fp8_e4m3};
  }
  return wide_operands(spec);
}

Loader choose_loader(const Spec& spec) {
  if (quantised(*spec.kv_dtype) || rotates_on_read(spec)) return Loader::preparing;
  return spec.page_size % 8 == 0 ? Loader::tma : Loader::gather;
}

/// Whether the consumers' registers are free of hooks and mask bits.
bool built_in_scores(const Spec& spec) { return !has_hooks(spec) && spec.mask.custom == CustomMask::none; }

Pick preferred_rows(const HopperShape& shape) {
  const Spec& spec = shape.spec;
  if (shape.wide) return {64, "two groups share the rows, as one cannot hold all of V's columns"};
  if (shape.decode) return {64, "one consumer group keeps up with memory"};
  if (spec.head_dim <= 64 && *spec.v_head_dim <= 64 && shape.loader == Loader::tma && built_in_scores(spec) &&
      !has_alibi(spec)) {
    return {192, "small heads are bound by the softmax, which three groups overlap better"};
  }
  if (spec.head_dim > 320) return {64, "more rows of Q would leave no room for K"};
  return {128, "two consumer groups take turns on the tensor cores"};
}

Pick preferred_keys(const HopperShape& shape) {
  if (shape.wide) return {64, "the most that fits beside Q"};
  if (shape.columns() > 192) return {64, "the most that registers allow beside the accumulator"};
  const bool small = shape.decode || shape.loaders.value == 256;
  if (shape.columns() > 128) return {small ? 64 : 96, "the most that registers allow beside the accumulator"};
  return {128, "the most that registers allow beside Q and the accumulator"};
}

Pick preferred_stages(const HopperShape& shape) {
  if (shape.widened()) return {2, "staging slots hide the latency"};
  if (shape.decode && shape.loader != Loader::preparing) {
    return {std::clamp(ceil_div(96 * kib, shape.stage_bytes()), 2, 6), "96 KiB in flight saturate memory"};
  }
  return {3, "a third stage hides the start of each item"};
}

/// Tiles that land where they are used can only run ahead as far as the ring has room.
int most_lookahead(const HopperShape& shape) {
  if (shape.loader != Loader::preparing) return 0;
  if (shape.widened()) return 8;
  return shape.spec.shared_kv ? shape.stages.value - 1 : std::min(8, 2 * shape.stages.value - 2);
}

Pick preferred_lookahead(const HopperShape& shape) {
  const int wanted = shape.decode ? 8 : shape.fp8() && !shape.tma_fetcher.value ? 3 : 2;
  return {std::min(wanted, most_lookahead(shape)), "tiles in flight while the producer prepares one"};
}

void choose_query_path(HopperShape& shape, const char* kernel, Tuner& tuner) {
  const Spec& spec = shape.spec;
  const bool fits = !shape.wide && spec.head_dim <= 128 && shape.columns() <= 128 && shape.rows.value == 128 &&
                    shape.keys.value <= 128 && (shape.loader != Loader::preparing || shape.fp8()) && !has_hooks(spec);
  shape.queries_in_registers = tuner.pick(
      kernel, "QUERIES_IN_REGISTERS",
      fits ? Pick{1, "it saves shared memory bandwidth and frees Q's buffer early"} : Pick{0, "no registers to spare"},
      0, shape.wide ? 0 : 1);
  const bool doubled = !shape.wide && !shape.queries_in_registers.value;
  shape.query_stages = tuner.pick(kernel, "QUERY_STAGES",
                                  doubled ? Pick{2, "the next item's Q loads early"} : Pick{1, "one is enough"}, 1, 2);
}

Pick choose_fetcher(const HopperShape& shape, const char* kernel, Tuner& tuner) {
  const Spec& spec = shape.spec;
  const bool whole_boxes = spec.page_size % 8 == 0 && spec.head_dim % 16 == 0 && *spec.v_head_dim % 16 == 0;
  if (bits(*spec.kv_dtype) != 8 || !whole_boxes || rotates_on_read(spec)) {
    return {0, "TMA fetches only 8-bit keys that need no rotation, in whole boxes"};
  }
  const int widest = std::max(spec.head_dim, *spec.v_head_dim);
  if (!spec.shared_kv && widest > 256) return {0, "boxes would not fit shared memory"};
  return tuner.pick(kernel, "TMA_FETCHER", {1, "a gather's instructions would slow the softmax"}, 0, 1);
}

/// Gives up what matters least until the shape fits.
bool shrink_to_fit(HopperShape& shape, int limit) {
  const auto shrink = [&](Pick& pick, int least) {
    while (shape.shared_bytes() > limit && !pick.forced && pick.value > least) {
      pick = {pick.value - 1, "the most that shared memory allows"};
      if (!shape.lookahead.forced) shape.lookahead.value = std::min(shape.lookahead.value, most_lookahead(shape));
    }
  };
  shrink(shape.stages, 2);
  shrink(shape.query_stages, 1);
  if (shape.slot_bytes() > 0) shrink(shape.lookahead, 2);
  return shape.shared_bytes() <= limit;
}

HopperShape choose_hopper_shape(const Spec& spec, Phase phase, const Target& target, Tuner& tuner) {
  const char* kernel = kernel_name(phase);
  HopperShape shape{spec, choose_operands(spec, phase), phase == Phase::decode,
                    spec.shared_kv || *spec.v_head_dim > 256, choose_loader(spec)};
  shape.rows = tuner.pick(kernel, "ROWS", preferred_rows(shape), 64, shape.wide || shape.decode ? 64 : 192, 64);
  const bool busy = shape.loader == Loader::preparing && shape.consumer_groups() == 1 && !shape.fp8();
  shape.loaders = tuner.pick(kernel, "LOADERS",
                             busy ? Pick{256, "preparing tiles is most of the work"} : Pick{128, "one producer group"},
                             128, busy ? 256 : 128, 128);
  shape.tma_fetcher = choose_fetcher(shape, kernel, tuner);

  const int key_step = shape.fp8() ? 128 : shape.loaders.value / (shape.tma_fetcher.value ? 4 : 8);
  const int most_keys = shape.loader == Loader::tma && spec.mask.custom == CustomMask::none && !shape.wide ? 256 : 128;
  shape.keys = tuner.pick(kernel, "KEYS", preferred_keys(shape), key_step, most_keys, key_step);
  while (true) {
    choose_query_path(shape, kernel, tuner);
    shape.stages = tuner.pick(kernel, "STAGES", preferred_stages(shape), shape.widened() ? 1 : 2, 6);
    shape.lookahead = tuner.pick(kernel, "LOOKAHEAD", preferred_lookahead(shape), std::min(1, most_lookahead(shape)),
                                 most_lookahead(shape));
    if (shrink_to_fit(shape, target.shared_bytes_per_block) && shape.lookahead.value <= most_lookahead(shape)) break;
    if (shape.keys.forced || (shape.keys.value == key_step && shape.loaders.value == 128)) {
      refuse("this tuning of {} needs {} bytes of shared memory; {} has {}", kernel, shape.shared_bytes(),
             name(target.arch), target.shared_bytes_per_block);
    }
    if (shape.keys.value == key_step) fail(ErrorCode::unsupported, "no tile of {} fits shared memory", kernel);
    shape.keys = {shape.keys.value - key_step, "the most that shared memory allows"};
  }
  return shape;
}

/// A softcap doubles the work of the special function units. With 128 columns that takes as long as the products.
bool bound_by_softcap(const HopperShape& shape) {
  return shape.spec.softcap && shape.consumer_groups() == 2 && shape.columns() == 128;
}

/// How many of a step's exponentials are taken before the previous step's weights have left their registers.
Pick preferred_head_start(const HopperShape& shape) {
  const Pick none{0, "the softmax waits for the value product"};
  if (shape.consumer_groups() == 3 || !built_in_scores(shape.spec) || bound_by_softcap(shape)) return none;
  if (shape.loader == Loader::preparing && !shape.fp8()) return none;
  const int room = (shape.columns() <= 128 && !shape.fp8() ? 24 : 12) - (has_alibi(shape.spec) ? 12 : 0);
  return room == 0 ? none
                   : Pick{std::min(room, shape.keys.value / 2 - 4),
                          "exponentials that run under the value product, in spare registers"};
}

std::vector<Constant> overlap_choices(const HopperShape& shape, const char* kernel, Tuner& tuner) {
  const Pick holds_turn = bound_by_softcap(shape) ? Pick{1, "the groups' tanh must not coincide"}
                                                  : Pick{0, "the next group starts as soon as it can"};
  return {choice("HEAD_START",
                 tuner.pick(kernel, "HEAD_START", preferred_head_start(shape), 0, shape.keys.value / 2 - 4, 4)),
          flag_choice("HOLDS_TURN", tuner.pick(kernel, "HOLDS_TURN", holds_turn, 0, 1))};
}

int producer_registers(const HopperShape& shape) {
  if (shape.threads() == 512) return 32;
  if (shape.loaders.value == 256) return 128;
  if (shape.loader == Loader::preparing) return rotates_on_read(shape.spec) || shape.fp8() ? 88 : 72;
  return shape.wide ? 56 : 40;
}

/// A block of three or four groups starts with too few registers for a consumer, so the producer gives up some.
std::vector<Constant> register_choices(const HopperShape& shape, Tuner& tuner) {
  const int groups = shape.threads() / 128;
  const int at_launch = 512 / groups / 8 * 8;
  const int producers = shape.loaders.value / 128;
  const Pick producer = groups == 2
                            ? Pick{0, "both groups have all that they can use"}
                            : tuner.pick(shape.decode ? "decode" : "prefill", "PRODUCER_REGISTERS",
                                         {producer_registers(shape), "enough for its loader"}, 24, at_launch, 8);
  const int rest = (groups * at_launch - producers * producer.value) / shape.consumer_groups() / 8 * 8;
  return {choice("PRODUCER_REGISTERS", producer),
          Constant::integer("CONSUMER_REGISTERS", groups == 2 ? 0 : std::min(rest, 240),
                            groups == 2 ? "left as at launch" : "the rest of the register file")};
}

Constant loader_choice(Loader loader) {
  if (loader == Loader::tma) return Constant::flag("TMA_LOADER", true, "pages hold whole groups of 8 rows");
  if (loader == Loader::gather) return Constant::flag("GATHER_LOADER", true, "TMA needs pages of a multiple of 8 rows");
  return Constant::flag("PREPARING_LOADER", true, "K or V must be widened, rotated or transposed on the way");
}

}  // namespace

AttentionKernel plan_hopper(const Spec& spec, Phase phase, const Target& target, Tuner& tuner) {
  const HopperShape shape = choose_hopper_shape(spec, phase, target, tuner);
  Recipe recipe = attention_recipe(spec, phase, shape.operands);
  recipe.entry = "hopper/attention.cu";
  recipe.launch = {.name = kernel_name(phase),
                   .threads = shape.threads(),
                   .shared_bytes = shape.shared_bytes(),
                   .tile_rows = shape.rows.value,
                   .request_rows = shape.decode ? shape.rows.value : 0,
                   .box_rows = shape.box_keys()};
  recipe.generated.push_back(
      wgmma_shapes({shape.operands.scores, shape.keys.value, shape.queries_in_registers.value != 0, false},
                   {shape.operands.values, shape.columns(), true, !shape.fp8()}));

  recipe.choices = {
      choice("ROWS", shape.rows),
      choice("KEYS", shape.keys),
      Constant::integer("COLUMNS", shape.columns(), "of V, for each consumer group"),
      choice("STAGES", shape.stages),
      choice("QUERY_STAGES", shape.query_stages),
      flag_choice("QUERIES_IN_REGISTERS", shape.queries_in_registers),
      loader_choice(shape.loader),
      choice("LOADERS", shape.loaders),
  };
  if (shape.loader == Loader::preparing) recipe.choices.push_back(flag_choice("TMA_FETCHER", shape.tma_fetcher));
  if (shape.box_keys() > 0) {
    extend(recipe.choices, {Constant::integer("BOX_KEYS", shape.box_keys(), "the most keys that always share a page"),
                            Constant::flag("READ_ONCE", shape.decode, "whether K and V leave the L2 cache first")});
  }
  if (!shape.wide) extend(recipe.choices, overlap_choices(shape, kernel_name(phase), tuner));
  recipe.choices.push_back(prefetch_choice(spec, phase, target, 1, tuner));
  if (shape.loader == Loader::preparing) recipe.choices.push_back(choice("LOOKAHEAD", shape.lookahead));
  if (shape.fp8())
    recipe.choices.push_back(Constant::integer("CARRY_STEPS", 4, "FP8 sums lose under 1% over this many"));
  extend(recipe.choices, register_choices(shape, tuner));

  if (shape.box_keys() == 0) recipe.facts.push_back(Constant::integer("BOX_KEYS", shape.keys.value));
  for (const Loader other : {Loader::tma, Loader::gather, Loader::preparing}) {
    if (other != shape.loader) recipe.facts.push_back(Constant::flag(loader_choice(other).name, false));
  }
  extend(recipe.facts, {
                           Constant::flag("WIDE", shape.wide),
                           Constant::integer("THREADS", shape.threads()),
                           Constant::integer("BLOCKS_PER_SM", 1),
                           Constant::integer("QUERY_BYTES", shape.query_bytes()),
                           Constant::integer("KEY_BYTES", shape.key_tile_bytes()),
                           Constant::integer("VALUE_BYTES", shape.value_tile_bytes()),
                           Constant::integer("TEAM_SLOT_BYTES", shape.team_slot()),
                           Constant::integer("SCRATCH_BYTES", shape.scratch_bytes()),
                           Constant::integer("SHARED_BYTES", shape.shared_bytes()),
                       });
  return {recipe, shape.keys.value};
}

}  // namespace attnjit::detail
