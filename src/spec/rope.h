#pragma once

#include <vector>

#include "attnjit/spec.h"

namespace attnjit::detail {

struct RopeFrequencies {
  std::vector<double> radians;  ///< The angle of each pair of channels at position 1.
  double factor = 1;            ///< Multiplies cos and sin.
};

/// The frequencies that Hugging Face transformers uses for a resolved RoPE encoding.
RopeFrequencies rope_frequencies(const PositionEncoding& rope);

/// Whether the frequencies depend on `max_positions`.
bool depends_on_length(const PositionEncoding& rope);

/// How much YaRN enlarges Q and K when it stretches the context by `factor`.
double yarn_magnitude(double factor, double mscale);

}  // namespace attnjit::detail
