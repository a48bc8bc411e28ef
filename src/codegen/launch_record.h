#pragma once

#include <string>

namespace attnjit::detail {

/// Rises when kernels built by an older version can no longer be launched: a parameter struct, the workspace layout
/// or the meaning of a LaunchRecord has changed.
constexpr int kernel_abi = 2;

/// All that the runtime knows of a kernel besides the spec. Bundles store it, so their cubins outlive a retuning.
struct LaunchRecord {
  std::string name{};
  int threads = 0;
  int shared_bytes = 0;
  int blocks_per_sm = 1;
  int tile_rows = 0;     ///< Attention: the (token, head) pairs of one work item.
                         ///< Copy: the rows of 128 bytes that a tile of one head's K and V takes.
  int tile_keys = 0;     ///< Attention: the keys of one step.
  int request_rows = 0;  ///< Decode: requests with at most this many such pairs for each KV head come here.
                         ///< Copy: it pays only for requests with more.
  int box_rows = 0;      ///< Attention: the keys that one TMA copy moves, or 0 if the kernel has no tensor maps.

  bool operator==(const LaunchRecord&) const = default;
};

}  // namespace attnjit::detail
