// The tensors in which a resolved spec keeps the rows of K or V.
#pragma once

#include <optional>

#include "attnjit/spec.h"

namespace attnjit::detail {

struct StoredPart {
  DType dtype;
  int channels;
  const char* formula;  ///< How `channels` follows from the spec, for messages.

  int bytes() const { return channels * bits(dtype) / 8; }
};

struct Storage {
  StoredPart values;
  std::optional<StoredPart> block_scales{};
  std::optional<StoredPart> tail{};
  int alignment = 16;  ///< The most that a row of `values` needs.

  int scale_bytes() const { return block_scales ? block_scales->bytes() : 0; }
  int tail_bytes() const { return tail ? tail->bytes() : 0; }
  int row_bytes() const { return values.bytes() + scale_bytes() + tail_bytes(); }
};

enum class Side { k, v };

Storage storage_of(const Spec& spec, Side side);

/// Of one key of one KV head: K, and V unless it is part of K.
int key_bytes(const Spec& spec);

/// `Spec::index_cache` with no checks and no defaults filled in, as a launch has no time for those.
Spec index_cache_of(const Spec& spec);

}  // namespace attnjit::detail
