#include "plan/hopper_shape.h"

#include "plan/facts.h"
#include "plan/walk.h"
#include "support/fail.h"

namespace attnjit::detail {
namespace {

bool suits_fp8_scores(const Spec& spec) {
  return spec.dtype == DType::fp8_e4m3 && *spec.kv_dtype == DType::fp8_e4m3 && !spec.kv_scales &&
         spec.head_dim % 16 == 0 && !rotates_on_read(spec);
}

/// FP8 tensor cores pay in prefill, and serve the shapes whose totals fit in shared memory beside any staging slots.
Operands choose_operands(const Spec& spec, Phase phase) {
  if (multiplies_latents_as_stored(spec)) return {DType::fp8_e4m3, DType::f16};
  const int most_columns = phase == Phase::prefill_copied && has_built_in_scores(spec) ? 256 : 128;
  const bool fits = spec.head_dim <= 256 && *spec.v_head_dim % 16 == 0 && *spec.v_head_dim <= most_columns;
  if (phase != Phase::decode && suits_fp8_scores(spec) && fits && !spec.shared_kv && spec.bias != DType::f32) {
    return {DType::fp8_e4m3, DType::fp8_e4m3};
  }
  const Operands wide = wide_operands(spec);
  return phase == Phase::prefill_copied ? Operands{wide.scores, wide.scores} : wide;
}

/// Two tiles of 64 latent keys leave no room for staging slots. Widening in the tile takes more of the producer's
/// registers, which the consumers can spare if they have only the built-in scores.
bool can_widen_in_place(const HopperShape& shape) {
  const Spec& spec = shape.spec;
  return spec.kv_scales && spec.shared_kv && (spec.head_dim == 512 || spec.head_dim == 576) && is_indexed(spec) &&
         spec.select->count * spec.select->unit >= 64 && shape.built_in_scores();
}

Loader choose_loader(const HopperShape& shape, const char* kernel, Tuner& tuner) {
  const Spec& spec = shape.spec;
  if (shape.phase == Phase::prefill_copied) return Loader::copied;
  if (multiplies_latents_as_stored(spec)) return Loader::latents;
  if (can_widen_in_place(shape) && tuner.pick(kernel, "WIDENS_IN_PLACE", {1}, 0, 1).value != 0) {
    return Loader::widening;
  }
  if (quantised(*spec.kv_dtype) || rotates_on_read(spec)) return Loader::preparing;
  return has_boxes(spec) ? Loader::tma : Loader::gather;
}

Pick preferred_rows(const HopperShape& shape) {
  const Spec& spec = shape.spec;
  if (shape.wide) return {64, "two groups share the rows, as one cannot hold all of V's columns"};
  if (shape.decode()) return {64, "one consumer group keeps up with memory"};
  if (rows_for_list(spec).value_or(128) <= 64) return {64, "no more rows share a list"};
  if (!spec.select && spec.head_dim <= 64 && *spec.v_head_dim <= 64 &&
      (shape.loader == Loader::tma || (shape.loader == Loader::copied && !rotates_on_read(spec))) &&
      shape.built_in_scores() && !has_alibi(spec)) {
    return {192, "small heads are bound by the softmax, which three groups overlap better"};
  }
  if (spec.head_dim > 320) return {64, "more rows of Q would leave no room for K"};
  return {128, "two consumer groups take turns on the tensor cores"};
}

/// A tile has a multiple of this.
int least_keys(const HopperShape& shape) {
  if (shape.loader == Loader::widening || shape.loader == Loader::latents) return 64;
  if (shape.fp8()) return shape.maxima_first() ? 32 : 128;
  return shape.loaders.value / (shape.tma_fetcher.value ? 4 : 8);
}

int most_keys(const HopperShape& shape) {
  if (shape.loader == Loader::widening || shape.loader == Loader::latents) return 64;
  return (shape.loader == Loader::tma || shape.maxima_first()) && shape.spec.mask.custom == CustomMask::none &&
                 !shape.wide
             ? 256
             : 128;
}

Pick preferred_keys(const HopperShape& shape) {
  if (shape.wide) return {64, "the most that fits beside Q"};
  if (shape.maxima_first() && shape.columns() <= 128 && shape.rows.value == 128) {
    return {224, "wide steps spread their fixed cost, and no more fit the registers"};
  }
  if (shape.fp8()) return {128, "the most that registers allow beside the accumulator"};
  if (shape.columns() > 192) return {64, "the most that registers allow beside the accumulator"};
  const bool small = shape.decode() || shape.loaders.value == 256;
  if (shape.columns() > 128) return {small ? 64 : 96, "the most that registers allow beside the accumulator"};
  return {128, "the most that registers allow beside Q and the accumulator"};
}

/// A step's bias waits in registers, beside the scores, the weights and the accumulator.
Pick keys_beside_bias(const HopperShape& shape, const Pick& most, int step) {
  const Spec& spec = shape.spec;
  if (!spec.bias) return most;
  const int for_other_terms = has_hooks(spec) || has_alibi(spec) || spec.mask.custom != CustomMask::none ? 16 : 0;
  const int room = (shape.loaders.value == 256 ? 160 : 192) - shape.columns() / 2 - for_other_terms;
  const int keys = std::max(step, room * 64 / (48 + bits(*spec.bias)) / 32 * 32 / step * step);
  return keys < most.value ? Pick{keys, "the most that registers allow beside the bias"} : most;
}

Pick preferred_stages(const HopperShape& shape) {
  if (shape.loader == Loader::widening) return {2, "one is widened while the other is multiplied"};
  if (shape.widened()) return {2, "staging slots hide the latency"};
  if (shape.decode() && shape.loader != Loader::preparing) {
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
  const int wanted = shape.decode() ? 8 : shape.fp8() && !shape.tma_fetcher.value ? 3 : 2;
  return {std::min(wanted, most_lookahead(shape)), "tiles in flight while the producer prepares one"};
}

void choose_query_path(HopperShape& shape, const char* kernel, Tuner& tuner) {
  const Spec& spec = shape.spec;
  const bool fits = !shape.wide && spec.head_dim <= 128 && shape.columns() <= 128 && shape.rows.value == 128 &&
                    shape.keys.value <= 128 && (shape.loader != Loader::preparing || shape.fp8()) && !has_hooks(spec) &&
                    !spec.bias;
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
  if (shape.loader != Loader::preparing) return {0};
  const bool whole_boxes = has_boxes(spec) && spec.head_dim % 16 == 0 && *spec.v_head_dim % 16 == 0;
  if (bits(*spec.kv_dtype) != 8 || spec.kv_scales || !whole_boxes || rotates_on_read(spec)) {
    return {0, "TMA fetches only 8-bit keys that need no rotation, in whole boxes"};
  }
  const int widest = std::max(spec.head_dim, *spec.v_head_dim);
  if (!spec.shared_kv && widest > 256) return {0, "boxes would not fit shared memory"};
  return tuner.pick(kernel, "TMA_FETCHER", {1, "a gather's instructions would slow the softmax"}, 0, 1);
}

Pick choose_parts(const HopperShape& shape, const char* kernel, Tuner& tuner) {
  const int most = shape.keys.value % 32 == 0 ? 2 : 1;
  if (shape.takes_turns_with_values() && !shape.decode()) {
    return tuner.pick(kernel, "PARTS", {1, "the sooner V is free, the sooner the next one loads"}, 1, most);
  }
  const Pick parts = shape.keys.value == 64 ? Pick{2, "half of the softmax runs under the value products"}
                                            : Pick{1, "the softmax takes a step at once"};
  return tuner.pick(kernel, "PARTS", parts, shape.loader == Loader::latents ? 2 : 1, most);
}

Pick choose_carry_bits(const HopperShape& shape, const char* kernel, Tuner& tuner) {
  const Pick bits = shape.columns() > 128 ? Pick{16, "fp32 totals would not fit shared memory"}
                                          : Pick{32, "fp32 totals take the fewest instructions"};
  return tuner.pick(kernel, "CARRY_BITS", bits, 16, 32, 16);
}

/// Gives up what matters least until the shape fits.
bool shrink_to_fit(HopperShape& shape, int limit) {
  const auto shrink = [&](Pick& pick, int least) {
    while (shape.shared_bytes() > limit && !pick.forced && pick.value > least) {
      pick = {pick.value - 1, "the most that shared memory allows"};
      if (!shape.lookahead.forced) shape.lookahead.value = std::min(shape.lookahead.value, most_lookahead(shape));
    }
  };
  shrink(shape.stages, shape.takes_turns_with_values() && !shape.decode() ? 1 : 2);
  shrink(shape.query_stages, 1);
  if (shape.slot_bytes() > 0) shrink(shape.lookahead, 2);
  return shape.shared_bytes() <= limit;
}

}  // namespace

bool multiplies_latents_as_stored(const Spec& spec) {
  return suits_fp8_scores(spec) && spec.shared_kv && has_boxes(spec) && *spec.v_head_dim % 64 == 0 &&
         spec.head_dim <= 640 && has_built_in_scores(spec);
}

HopperShape choose_hopper_shape(const Spec& spec, Phase phase, const Target& target, Tuner& tuner) {
  const char* kernel = kernel_name(phase);
  HopperShape shape{spec, choose_operands(spec, phase), phase, spec.shared_kv || *spec.v_head_dim > 256};
  shape.loader = choose_loader(shape, kernel, tuner);
  shape.rows = tuner.pick(kernel, "ROWS", preferred_rows(shape), 64, shape.wide || shape.decode() ? 64 : 192, 64);
  const bool busy = shape.loader == Loader::preparing && shape.consumer_groups() == 1 && !shape.fp8();
  shape.loaders = tuner.pick(kernel, "LOADERS",
                             busy ? Pick{256, "preparing tiles is most of the work"} : Pick{128, "one producer group"},
                             128, busy ? 256 : 128, 128);
  shape.tma_fetcher = choose_fetcher(shape, kernel, tuner);

  if (shape.fp8()) shape.carry_bits = choose_carry_bits(shape, kernel, tuner);

  const int key_step = least_keys(shape);
  const Pick keys = keys_for_units(spec, keys_beside_bias(shape, preferred_keys(shape), key_step), key_step);
  shape.keys = tuner.pick(kernel, "KEYS", keys, key_step, most_keys(shape), key_step);
  while (true) {
    choose_query_path(shape, kernel, tuner);
    if (shape.wide) shape.parts = choose_parts(shape, kernel, tuner);
    shape.stages = tuner.pick(kernel, "STAGES", preferred_stages(shape),
                              shape.widened() || shape.takes_turns_with_values() ? 1 : 2, 6);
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

}  // namespace attnjit::detail
