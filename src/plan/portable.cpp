// Shapes the mma.sync kernel: the first of a few layouts, largest first, that fits the target's shared memory.
#include <algorithm>
#include <vector>

#include "plan/facts.h"
#include "plan/family.h"
#include "plan/walk.h"
#include "spec/traits.h"
#include "support/arithmetic.h"
#include "support/fail.h"

namespace attnjit::detail {
namespace {

/// How a block's warps divide a tile.
struct Layout {
  int row_warps, column_warps, bands, keys;
  const char* reason;
};

struct PortableShape {
  const Spec& spec;
  Layout layout;
  Pick keys{}, stages{};

  int threads() const { return 32 * layout.row_warps * layout.column_warps; }
  int rows() const { return 16 * layout.bands * layout.row_warps; }
  int columns() const { return round_up(ceil_div(*spec.v_head_dim, layout.column_warps), 16); }
  int team_slot() const { return team_slot_bytes(spec, keys.value * 8 / threads()); }

  int query_bytes() const { return tile_bytes(rows(), spec.head_dim, DType::f16); }
  int value_tile_bytes() const { return tile_bytes(keys.value, columns() * layout.column_warps, DType::f16); }
  int key_tile_bytes() const { return tile_bytes(keys.value, spec.head_dim, DType::f16); }
  int larger_tile_bytes() const { return std::max(key_tile_bytes(), value_tile_bytes()); }
  int operand_bytes() const {
    if (team_slot() == 0) return 0;
    return spec.shared_kv ? larger_tile_bytes() : key_tile_bytes() + value_tile_bytes();
  }
  int stage_bytes() const { return team_slot() > 0 ? team_slot() * threads() / 8 : larger_tile_bytes(); }
  int shared_bytes() const { return query_bytes() + operand_bytes() + stages.value * stage_bytes() + mailbox_bytes; }
};

std::vector<Layout> layouts(const Spec& spec, Phase phase) {
  const int v_dim = *spec.v_head_dim;
  std::vector<Layout> all;
  const int shared_rows = rows_for_list(spec).value_or(128);
  const auto add = [&](Layout layout, int least_keys) {
    if (16 * layout.bands * layout.row_warps > round_up(shared_rows, 64)) return;
    for (; layout.keys >= least_keys; layout.keys /= 2) all.push_back(layout);
  };
  if (phase == Phase::decode || shared_rows <= 16) {
    add({1, 4, 1, std::max(spec.head_dim, v_dim) > 128 ? 32 : 64, "few rows, so the warps divide V's columns"}, 16);
    return all;
  }
  const bool lean = !has_hooks(spec) && !has_alibi(spec) && spec.mask.custom == CustomMask::none && !spec.bias &&
                    !rotates_on_read(spec) && !quantised(*spec.kv_dtype) && !is_indexed(spec);
  const bool small = std::max(spec.head_dim, v_dim) <= 64;
  if (v_dim <= 128 && lean) add({4, 1, 2, small ? 96 : 64, "32 rows a warp halve the reads of K and V"}, 64);
  if (v_dim > 128 && v_dim <= 256 && lean) add({8, 1, 1, 96, "a warp's registers hold 16 rows"}, 96);
  if (v_dim <= 256) {
    add({8, 1, 1, 64, "a warp's registers hold 16 rows"}, 64);
    add({4, 1, 1, 64, "the most rows that shared memory allows"}, 32);
  }
  add({4, 2, 1, 32, "two warps share 16 rows, as one cannot hold all of V's columns"}, 32);
  add({2, 2, 1, 32, "the most rows that shared memory allows"}, 16);
  return all;
}

PortableShape choose_portable_shape(const Spec& spec, Phase phase, const Target& target, Tuner& tuner) {
  const char* kernel = kernel_name(phase);
  for (const Layout& layout : layouts(spec, phase)) {
    PortableShape shape{spec, layout};
    const int step = shape.threads() / 8;
    const Pick most{layout.keys, "the most that registers and shared memory allow"};
    shape.keys = tuner.pick(kernel, "KEYS", keys_for_units(spec, most, step), step, 128, step);
    const int deep = std::clamp(64 * kib / shape.stage_bytes(), 3, 8);
    shape.stages = tuner.pick(kernel, "STAGES",
                              shape.rows() == 16 ? Pick{deep, "enough tiles in flight to saturate memory"}
                                                 : Pick{2, "V loads under Q K', and the next K under the rest"},
                              2, 8);
    while (shape.shared_bytes() > target.shared_bytes_per_block && !shape.stages.forced && shape.stages.value > 2) {
      shape.stages = {shape.stages.value - 1, "the most that shared memory allows"};
    }
    if (shape.shared_bytes() <= target.shared_bytes_per_block) return shape;
  }
  refuse("no tile of {} fits the {} bytes of shared memory of {} with this tuning", kernel,
         target.shared_bytes_per_block, name(target.arch));
}

}  // namespace

Recipe plan_portable(const Spec& spec, Phase phase, const Target& target, Tuner& tuner) {
  const PortableShape shape = choose_portable_shape(spec, phase, target, tuner);
  const int by_memory = target.shared_bytes_per_sm() / (shape.shared_bytes() + kib);
  const int by_registers = 256 / shape.threads();
  const Pick blocks =
      tuner.pick(kernel_name(phase), "BLOCKS_PER_SM",
                 {std::min(by_memory, by_registers), "as many as registers and shared memory allow"}, 1, 4);

  Recipe recipe = attention_recipe(spec, phase, wide_operands(spec));
  recipe.entry = "portable/attention.cu";
  recipe.launch = {.name = kernel_name(phase),
                   .threads = shape.threads(),
                   .shared_bytes = shape.shared_bytes(),
                   .blocks_per_sm = blocks.value,
                   .tile_rows = shape.rows(),
                   .tile_keys = shape.keys.value,
                   .request_rows = phase == Phase::decode ? 2 * shape.rows() : 0};
  extend(recipe.choices, {
                             held_steps_choice(spec, false),
                             Constant::integer("ROWS", shape.rows(), shape.layout.reason),
                             Constant::integer("BANDS", shape.layout.bands, "of 16 rows, for each warp"),
                             Constant::integer("COLUMNS", shape.columns(), "of V, for each warp"),
                             choice("KEYS", shape.keys),
                             choice("STAGES", shape.stages),
                             choice("BLOCKS_PER_SM", blocks),
                             prefetch_choice(spec, phase, target, blocks.value, tuner),
                         });
  extend(recipe.facts, {
                           Constant::integer("THREADS", shape.threads()),
                           Constant::integer("LOADERS", shape.threads(), "every thread loads"),
                           Constant::integer("QUERY_BYTES", shape.query_bytes()),
                           Constant::integer("KEY_BYTES", shape.key_tile_bytes()),
                           Constant::integer("OPERAND_BYTES", shape.operand_bytes()),
                           Constant::integer("STAGE_BYTES", shape.stage_bytes()),
                           Constant::integer("TEAM_SLOT_BYTES", shape.team_slot()),
                           Constant::integer("SHARED_BYTES", shape.shared_bytes()),
                       });
  return recipe;
}

}  // namespace attnjit::detail
