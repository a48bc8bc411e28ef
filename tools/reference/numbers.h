// Exact conversions between double and the stored types.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "attnjit/dtype.h"

namespace attnjit::reference {

inline std::size_t element_bytes(DType dtype) { return bits(dtype) / 8; }

double decode(DType dtype, const std::byte* from);
/// Decodes adjacent elements.
void decode(DType dtype, const std::byte* from, std::span<double> to);

/// Rounds to nearest even. f16, bf16 and f32 overflow to infinity, and the other types saturate.
void encode(DType dtype, double value, std::byte* to);
/// The nearest value that the type holds.
double round_to(DType dtype, double value);

constexpr int e8m0_bias = 127;
constexpr int nvfp4_block = 16;  ///< Channels that share one block scale.

double decode_e2m1(std::uint8_t code);
std::uint8_t encode_e2m1(double value);

/// Quantises one row with the global factor `G`: two codes to a byte, and one e4m3 scale for each block.
void encode_nvfp4(std::span<const double> values, float global, std::byte* codes, std::byte* block_scales);
/// `code * block_scale` for each channel. Dividing by `G` is left to the caller.
void decode_nvfp4(const std::byte* codes, const std::byte* block_scales, std::span<double> to);

}  // namespace attnjit::reference
