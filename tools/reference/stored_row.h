// One key of one head, between its values and the bytes of the spec's cache.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "attnjit/spec.h"

namespace attnjit::reference {

/// The parts that a cache lacks are empty.
struct StoredRow {
  std::vector<std::byte> values, block_scales, tail;
};

/// Multiplying by `k_scale` or `v_scale` is left to the caller.
void decode_row(const Spec& spec, const StoredRow& row, std::span<double> to);

/// For a spec with `kv_scales`. `block_scales` leaves out the padding.
StoredRow encode_scaled_row(const Spec& spec, std::span<const double> values);

}  // namespace attnjit::reference
