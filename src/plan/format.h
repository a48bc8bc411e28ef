// How a cache stores a key: which file of templates/formats/ reads and writes it, and how much room it takes.
#pragma once

#include "codegen/recipe.h"

namespace attnjit::detail {

/// The planner's side of a `Format`. Its sizes are those that the file gives.
struct Format {
  const char* file;
  const char* reason;
  int bits;                    ///< Of one channel's code.
  int channels_for_scale = 0;  ///< That share one byte of scale, or 0 if rows have no scales.

  int code_bytes(int channels) const { return channels * bits / 8; }
  int scale_bytes(int channels) const { return channels_for_scale > 0 ? channels / channels_for_scale : 0; }
  int row_bytes(int channels) const { return code_bytes(channels) + scale_bytes(channels); }

  Constant choice() const { return Constant::file("FORMAT", file, reason); }
};

Format format_of(const Spec& spec);

}  // namespace attnjit::detail
