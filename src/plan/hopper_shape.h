// The tiles, loader and buffers of a wgmma kernel, and the shared memory that they take.
#pragma once

#include <algorithm>
#include <numeric>

#include "plan/family.h"
#include "spec/traits.h"
#include "support/arithmetic.h"

namespace attnjit::detail {

enum class Loader { tma, gather, preparing, widening, copied, latents };

/// Whether keys come in the runs of 8 adjacent rows that TMA needs.
inline bool has_boxes(const Spec& spec) { return spec.page_size % 8 == 0 && !is_indexed(spec); }

/// Whether the consumers' registers are free of hooks, mask bits and a bias.
inline bool has_built_in_scores(const Spec& spec) {
  return !has_hooks(spec) && spec.mask.custom == CustomMask::none && !spec.bias;
}

struct HopperShape {
  static constexpr int bookkeeping_bytes = 1824;  // the mailbox and the barriers

  const Spec& spec;
  Operands operands;
  Phase phase;
  bool wide = false;
  Loader loader = Loader::tma;
  Pick rows{}, keys{}, stages{}, loaders{}, tma_fetcher{}, lookahead{}, query_stages{}, queries_in_registers{}, parts{},
      carry_bits{};

  bool decode() const { return phase == Phase::decode; }
  bool fp8() const { return operands.values == DType::fp8_e4m3; }
  bool widened() const { return *spec.kv_dtype != operands.scores && loader != Loader::copied; }
  bool built_in_scores() const { return has_built_in_scores(spec); }
  /// Whether one tile of K and one of V will do, each loading while the other is multiplied.
  bool takes_turns_with_values() const {
    return wide && !spec.shared_kv && (loader == Loader::tma || loader == Loader::copied);
  }
  int consumer_groups() const { return wide ? 2 : rows.value / 64; }
  int threads() const { return loaders.value + 128 * consumer_groups(); }
  int columns() const { return wide ? round_up(*spec.v_head_dim, 128) / 2 : *spec.v_head_dim; }
  int all_columns() const { return wide ? 2 * columns() : columns(); }
  /// Whether each step looks for its maxima first. That costs too much in the short steps that a busy producer leaves.
  bool maxima_first() const { return fp8() && loader == Loader::copied; }
  /// Whether a copy has only V, as TMA finds K in the cache in the form that the products take.
  bool leaves_keys() const { return loader == Loader::copied && fp8() && has_boxes(spec); }
  int box_keys() const {
    if (tma_fetcher.value) return std::gcd(spec.page_size, keys.value * 32 / loaders.value);  // a warp's part
    return loader == Loader::tma || loader == Loader::latents || leaves_keys() ? std::gcd(spec.page_size, keys.value)
                                                                               : 0;
  }
  int team_slot() const {
    const int team_keys = keys.value * 8 / loaders.value;
    if (!fp8() && !tma_fetcher.value) return team_slot_bytes(spec, team_keys);
    return tile_bytes(team_keys, fp8() ? columns() : std::max(spec.head_dim, *spec.v_head_dim), *spec.kv_dtype);
  }
  int slot_bytes() const { return team_slot() * loaders.value / 8; }

  int query_bytes() const { return tile_bytes(rows.value, spec.head_dim, operands.scores); }
  int key_tile_bytes() const {
    const bool holds_values = spec.shared_kv && loader != Loader::latents;
    return tile_bytes(keys.value, std::max(spec.head_dim, holds_values ? all_columns() : 0), operands.scores);
  }
  int value_tile_bytes() const {
    return spec.shared_kv ? 0
           : fp8()        ? tile_bytes(columns(), keys.value, operands.values)
                          : tile_bytes(keys.value, all_columns(), operands.values);
  }
  int copied_key_bytes() const { return leaves_keys() ? 0 : key_tile_bytes(); }
  int stage_bytes() const { return key_tile_bytes() + value_tile_bytes(); }
  int scratch_bytes() const {
    const int exchange = wide ? 128 * keys.value + 256 * parts.value : 0;
    const int carry = rows.value * columns() * carry_bits.value / 8;
    const int barriers = tma_fetcher.value ? 16 * loaders.value / 32 : 0;
    const int widened = loader == Loader::latents ? tile_bytes(keys.value, all_columns(), operands.values) : 0;
    return std::max(16, widened + lookahead.value * (slot_bytes() + barriers) + exchange + carry);
  }
  int shared_bytes() const {
    return query_stages.value * query_bytes() + stages.value * stage_bytes() + scratch_bytes() + bookkeeping_bytes;
  }
};

/// Whether the scores take FP8 queries and FP8 latents as they are, so that only the values are widened.
bool multiplies_latents_as_stored(const Spec& spec);

/// Registers bound the key tile, and shared memory then bounds the stages.
HopperShape choose_hopper_shape(const Spec& spec, Phase phase, const Target& target, Tuner& tuner);

}  // namespace attnjit::detail
