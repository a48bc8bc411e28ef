// The part of `generate` that hides keys. Each function adds its tensors to a problem whose lengths are laid out.
#pragma once

#include <cstdint>

#include "reference/generate.h"
#include "reference/random.h"

namespace attnjit::reference {

constexpr int wild = 0x7f7f7f7f;  ///< A page id, length or offset that faults if it is used.
constexpr std::uint8_t wild_byte = 0x7f;

/// `tokens` are the dimensions of Q before its heads. A request has documents, images, left padding or any bounds.
void draw_ranges(Problem& problem, const Shape& tokens, const ProblemOptions& options, Random& random);
/// Unsorted and strided lists with holes. They name keys that the mask hides, and leave some units to no query.
void draw_lists(Problem& problem, const Shape& tokens, const ProblemOptions& options, Random& random);
void draw_bits(Problem& problem, const ProblemOptions& options, Random& random);
/// Some of it is -inf.
void draw_bias(Problem& problem, const ProblemOptions& options, Random& random);

}  // namespace attnjit::reference
