// Shapes the streaming decode kernel, which widens keys in registers and so reads each stored byte only once.
#include <algorithm>

#include "plan/facts.h"
#include "plan/family.h"
#include "plan/walk.h"
#include "spec/traits.h"
#include "support/arithmetic.h"
#include "support/fail.h"

namespace attnjit::detail {
namespace {

constexpr int streaming_warps = 4;
constexpr int mma_rows = 16;
constexpr int row_padding = 16;  // bytes, which also hold the row's scales

struct StreamingShape {
  const Spec& spec;
  Pick keys{}, stages{}, blocks{};

  int widest() const { return std::max(spec.head_dim, *spec.v_head_dim); }
  int padded_bytes(int channels) const { return round_up(channels * bits(*spec.kv_dtype) / 8, 32); }
  int row_stride() const { return padded_bytes(widest()) + row_padding; }
  int stage_bytes() const { return keys.value / streaming_warps * row_stride(); }
  int columns() const {
    return round_up(padded_bytes(*spec.v_head_dim) * 8 / bits(*spec.kv_dtype) / streaming_warps, 8);
  }
  int result_bytes() const { return mma_rows * (streaming_warps * columns() + 8) * 4 + 512; }
  int warp_bytes() const { return std::max(stages.value * stage_bytes(), result_bytes()); }
  int shared_bytes() const { return streaming_warps * warp_bytes() + mailbox_bytes; }
  int fitting_blocks(const Target& target) const { return target.shared_bytes_per_sm() / (shared_bytes() + kib); }
};

StreamingShape choose_streaming_shape(const Spec& spec, const Target& target, Tuner& tuner) {
  const char* kernel = kernel_name(Phase::decode);
  StreamingShape shape{spec};
  const Pick most{shape.padded_bytes(shape.widest()) <= 128 ? 128 : 64, "a warp's part is about 4 KiB"};
  shape.keys = tuner.pick(kernel, "KEYS", keys_for_units(spec, most, 64), 64, 128, 64);
  const int deep =
      std::clamp(1 + 8 * kib / (shape.stage_bytes() - row_padding * shape.keys.value / streaming_warps), 3, 6);
  shape.stages = tuner.pick(kernel, "STAGES", {deep, "8 KiB in flight for each warp saturate memory"}, 2, 8);
  while (shape.fitting_blocks(target) == 0 && !shape.stages.forced && shape.stages.value > 2) {
    shape.stages = {shape.stages.value - 1, "the most that shared memory allows"};
  }
  if (shape.fitting_blocks(target) == 0) {
    refuse("this tuning of {} needs {} bytes of shared memory; {} has {}", kernel, shape.shared_bytes(),
           name(target.arch), target.shared_bytes_per_block);
  }
  shape.blocks =
      tuner.pick(kernel, "BLOCKS_PER_SM",
                 {std::min(2, shape.fitting_blocks(target)), "one block reads while another changes items"}, 1, 4);
  return shape;
}

}  // namespace

bool can_stream(const Spec& spec) {
  return !spec.shared_kv && !rotates_on_read(spec) && std::max(spec.head_dim, *spec.v_head_dim) <= 256 &&
         widest_storage(spec).scale_bytes() <= row_padding;
}

Recipe plan_streaming(const Spec& spec, const Target& target, Tuner& tuner) {
  const StreamingShape shape = choose_streaming_shape(spec, target, tuner);
  Recipe recipe = attention_recipe(spec, Phase::decode, wide_operands(spec));
  recipe.entry = "streaming/attention.cu";
  recipe.launch = {.name = kernel_name(Phase::decode),
                   .threads = 32 * streaming_warps,
                   .shared_bytes = shape.shared_bytes(),
                   .blocks_per_sm = shape.blocks.value,
                   .tile_rows = mma_rows,
                   .tile_keys = shape.keys.value,
                   .request_rows = 2 * mma_rows};
  extend(recipe.choices, {
                             held_steps_choice(spec, false),
                             Constant::integer("ROWS", mma_rows, "those of one mma.sync"),
                             Constant::integer("COLUMNS", shape.columns(), "of the result, for each warp to write"),
                             choice("KEYS", shape.keys),
                             choice("STAGES", shape.stages),
                             choice("BLOCKS_PER_SM", shape.blocks),
                             prefetch_choice(spec, Phase::decode, target, shape.blocks.value, tuner),
                         });
  extend(recipe.facts, {
                           Constant::integer("THREADS", 32 * streaming_warps),
                           Constant::integer("LOADERS", 32 * streaming_warps, "every thread loads"),
                           Constant::integer("ROW_STRIDE", shape.row_stride()),
                           Constant::integer("WARP_BYTES", shape.warp_bytes()),
                           Constant::integer("SHARED_BYTES", shape.shared_bytes()),
                       });
  return recipe;
}

}  // namespace attnjit::detail
