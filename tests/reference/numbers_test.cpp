#include "reference/numbers.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <numeric>

#include "attnjit/error.h"
#include "reference/host_tensor.h"
#include "reference/noise.h"

namespace attnjit::reference {
namespace {

constexpr DType narrow_floats[] = {DType::f16, DType::bf16, DType::fp8_e4m3, DType::fp8_e5m2};

double value_of(DType dtype, unsigned code) { return decode(dtype, reinterpret_cast<const std::byte*>(&code)); }

unsigned code_of(DType dtype, double value) {
  unsigned code = 0;
  encode(dtype, value, reinterpret_cast<std::byte*>(&code));
  return code;
}

TEST(Numbers, KnownCodes) {
  EXPECT_EQ(value_of(DType::f16, 0x3c00), 1);
  EXPECT_EQ(value_of(DType::f16, 0x7bff), 65504);
  EXPECT_EQ(value_of(DType::f16, 0x8001), -0x1p-24);
  EXPECT_EQ(value_of(DType::bf16, 0xc049), -3.140625);
  EXPECT_EQ(value_of(DType::bf16, 0x7f80), INFINITY);
  EXPECT_EQ(value_of(DType::fp8_e4m3, 0x7e), 448);
  EXPECT_EQ(value_of(DType::fp8_e4m3, 0x01), 0x1p-9);
  EXPECT_EQ(value_of(DType::fp8_e5m2, 0x7b), 57344);
  EXPECT_EQ(value_of(DType::int8, 0x80), -128);
  for (const DType dtype : narrow_floats) EXPECT_TRUE(std::isnan(value_of(dtype, 0xffff))) << name(dtype);
}

TEST(Numbers, EveryValueRoundTripsAndEveryTieGoesToEven) {
  for (const DType dtype : narrow_floats) {
    for (unsigned code = 0; std::isfinite(value_of(dtype, code + 1)); ++code) {
      const double low = value_of(dtype, code);
      const double middle = (low + value_of(dtype, code + 1)) / 2;
      ASSERT_EQ(code_of(dtype, low), code) << name(dtype);
      ASSERT_EQ(code_of(dtype, -low), code | 1U << (bits(dtype) - 1)) << name(dtype);
      ASSERT_EQ(code_of(dtype, middle), code + code % 2) << name(dtype);
      ASSERT_EQ(code_of(dtype, std::nextafter(middle, 0)), code) << name(dtype);
      ASSERT_EQ(code_of(dtype, std::nextafter(middle, INFINITY)), code + 1) << name(dtype);
    }
  }
}

TEST(Numbers, QuantisersSaturateAndWideTypesOverflow) {
  EXPECT_EQ(round_to(DType::fp8_e4m3, 1e9), 448);
  EXPECT_EQ(round_to(DType::fp8_e5m2, -INFINITY), -57344);
  EXPECT_EQ(round_to(DType::int8, 300), 127);
  EXPECT_EQ(round_to(DType::int8, -2.5), -2);
  EXPECT_EQ(round_to(DType::f16, 65519), 65504);
  EXPECT_EQ(round_to(DType::f16, 65520), INFINITY);
  EXPECT_TRUE(std::isnan(round_to(DType::bf16, NAN)));
}

TEST(Numbers, Nvfp4) {
  // With G = 2 and a largest value of 3, the block scale is 1 and each code is twice its value. The second block is 0.
  const std::array<double, 32> row{3, -0.25, 0.125, 0.375, 1.25, -2.5, 0.75};
  std::array<std::byte, 16> codes{};
  std::array<std::byte, 2> scales{};
  encode_nvfp4(row, 2, codes.data(), scales.data());
  EXPECT_EQ(codes[0], std::byte{0x97});
  EXPECT_EQ(scales, (std::array{std::byte{0x38}, std::byte{0}}));

  std::array<double, 32> decoded{};
  decode_nvfp4(codes.data(), scales.data(), decoded);
  EXPECT_EQ(decoded, (std::array<double, 32>{6, -0.5, 0, 1, 2, -4, 1.5}));
}

TEST(Noise, IsNormalAndCanStartAnywhere) {
  const Noise& noise = Noise::normal(DType::f16, 2);
  std::vector<std::byte> stored(200'000);
  noise.fill(7, 0, stored);
  std::vector<double> x(stored.size() / 2);
  decode(DType::f16, stored.data(), x);
  EXPECT_NEAR(std::accumulate(x.begin(), x.end(), 0.0) / 1e5, 0, 0.03);
  EXPECT_NEAR(std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / 1e5, 4, 0.08);
  EXPECT_NEAR(std::count_if(x.begin(), x.end(), [](double value) { return value > 4; }) / 1e5, 0.02275, 0.002);

  std::vector<std::byte> part(22);
  noise.fill(7, 501, part);
  EXPECT_TRUE(std::equal(part.begin(), part.end(), stored.begin() + 1002));
}

TEST(TensorViews, TransposeSelectAndSlice) {
  HostMemory memory;
  const Tensor t = memory.ints({0, 1, 2, 3, 4, 5}, {2, 3});
  EXPECT_EQ(values(t.transpose(0, 1)), (std::vector<double>{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(values(t.select(1, 2)), (std::vector<double>{2, 5}));
  EXPECT_EQ(values(t.slice(1, 1, 3)), (std::vector<double>{1, 2, 4, 5}));
  EXPECT_EQ(t.slice(0, 2, 2).elements(), 0);
  EXPECT_EQ(Tensor().elements(), 0);
}

TEST(TensorViews, RefuseWhatIsOutOfRange) {
  const Tensor t(nullptr, DType::f16, {2, 3});
  EXPECT_THROW(t.transpose(0, 2), Error);
  EXPECT_THROW(t.select(0, 2), Error);
  EXPECT_THROW(t.select(0, 0).select(0, 0), Error);
  EXPECT_THROW(t.slice(1, 2, 4), Error);
  EXPECT_THROW(Tensor(nullptr, DType::f16, {2, -1}), Error);
  EXPECT_THROW(Tensor(nullptr, DType::f16, {2, 3}, {1}), Error);
  EXPECT_THROW(Tensor(nullptr, DType::f16, {1, 1, 1, 1, 1, 1, 1}), Error);
  EXPECT_THROW(Tensor(nullptr, DType::f16, {1L << 40, 1L << 40}), Error);
  EXPECT_THROW(Tensor(nullptr, DType::nvfp4, {16}), Error);
}

}  // namespace
}  // namespace attnjit::reference
