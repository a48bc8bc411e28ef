// The emulated instructions against the layouts and roundings that the PTX manual gives.
#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>

#include "emulator/host/narrow_float.h"
#include "emulator/snippet.h"
#include "reference/numbers.h"

namespace attnjit::test {
namespace {

using Words = std::vector<unsigned>;

unsigned reference_code(DType dtype, double value) {
  unsigned code = 0;
  reference::encode(dtype, value, reinterpret_cast<std::byte*>(&code));
  return code;
}

// Every code, the ties between neighbours, and the values just beside those.
template <class Float>
void expect_conversions_match(DType dtype, bool saturate) {
  for (unsigned code = 0; code < 2 * Float::sign; ++code) {
    const double value = reference::decode(dtype, reinterpret_cast<const std::byte*>(&code));
    if (std::isnan(value)) {
      ASSERT_TRUE(std::isnan(Float::decode(code))) << code;
      continue;
    }
    ASSERT_EQ(Float::decode(code), value) << code;
    const double tie = (value + Float::decode(code + 1)) / 2;
    for (const double x : {value, tie, tie * (1 - 1e-7), tie * (1 + 1e-7), value * 1.07, value * 1e3}) {
      if (std::isfinite(x)) {
        ASSERT_EQ(Float::encode(x, saturate), reference_code(dtype, x)) << x;
      }
    }
  }
}

TEST(Conversions, AgreeWithTheReference) {
  expect_conversions_match<emulated::Half>(DType::f16, false);
  expect_conversions_match<emulated::BFloat>(DType::bf16, false);
  expect_conversions_match<emulated::FloatE4M3>(DType::fp8_e4m3, true);
  expect_conversions_match<emulated::FloatE5M2>(DType::fp8_e5m2, true);
}

TEST(Conversions, PutTheFirstValueInTheLowHalf) {
  Snippet kernel(R"(
    const u32 results[] = {pack<F16>(1, -2), pack<BF16>(1, -2), pack_e4m3(1, -1000),
                           e4m3_pair_to_f16(0xc0381234, 1), fma_pair<F16>(0x40003c00, 0x42004200, 0x3c003c00),
                           permute_bytes(0x03020180, 0x07060504, 0x8741)};
    for (int i = 0; i < 6; ++i) store(p.out + i, results[i]);)",
                 {.threads = 1});
  EXPECT_EQ(kernel.run<unsigned>(6), (Words{0xc0003c00, 0xc0003f80, 0xfe38, 0xc0003c00, 0x47004400, 0xff070401}));
}

TEST(WarpFunctions, RespectTheirWidth) {
  Snippet kernel(R"(
    const u32 results[] = {__shfl_sync(~0u, u32(t), 9, 8),      __shfl_xor_sync(~0u, u32(t), 5),
                           __shfl_up_sync(~0u, u32(t), 3, 16),  u32(__shfl_down_sync(~0u, u64(t) << 32, 3, 16) >> 32),
                           __ballot_sync(~0u, t % 4 == 0),      u32(__any_sync(~0u, t == 9) + 2 * __all_sync(~0u, t != 9)),
                           __reduce_add_sync(~0u, u32(t)),      u32(__reduce_min_sync(~0u, 5 - t))};
    for (int i = 0; i < 8; ++i) store(p.out + 8 * t + i, results[i]);)");
  Words expected;
  for (unsigned t = 0; t < 32; ++t) {
    expected.insert(expected.end(), {t / 8 * 8 + 1, t ^ 5, t % 16 < 3 ? t : t - 3, t % 16 > 12 ? t : t + 3, 0x11111111,
                                     1, 496, static_cast<unsigned>(-26)});
  }
  EXPECT_EQ(kernel.run<unsigned>(expected.size()), expected);
}

TEST(Copies, CanArriveOnAnMbarrierAndFillWithZeros) {
  Snippet kernel(R"(
    if (t == 0) mbarrier_init(smem + 512, 32);
    __syncthreads();
    if (t < 32) {
      copy_async_narrow<4>(smem + 4 * t, t % 2 ? nullptr : p.in + t, t % 2 == 0);
      mbarrier_arrive_after_copies(smem + 512);
    } else {
      mbarrier_wait(smem + 512, 0);
      store(p.out + t - 32, load_shared<u32>(smem + 4 * (t - 32)));
    })",
                 {.threads = 64});
  kernel.input(Words(32, 7));
  const Words results = kernel.run<unsigned>(32);
  for (int i = 0; i < 32; ++i) EXPECT_EQ(results[i], i % 2 ? 0 : 7);
}

TEST(Tma, SwizzlesAndFillsTheOutsideWithZeros) {
  Snippet kernel(R"(
    mbarrier_init(smem + 1024, 1);
    mbarrier_arrive_expecting(smem + 1024, 1024);
    tma_load(smem, p.map, smem + 1024, 0, -1, 0, 0, EVICT_NORMAL);
    mbarrier_wait(smem + 1024, 0);
    for (int i = 0; i < 256; ++i) store(p.out + i, load_shared<u32>(smem + 4 * i));)",
                 {.threads = 1, .shared_bytes = 2048});
  Words rows(5 * 24);
  for (unsigned i = 0; i < rows.size(); ++i) rows[i] = i + 1;
  kernel.input(rows);
  kernel.map({.element_bytes = 4, .shape = {22, 5, 1, 1}, .stride_bytes = {96, 480, 480}, .box = {32, 8, 1, 1}});
  Words expected(256);
  for (int row = 1; row <= 5; ++row) {
    for (int x = 0; x < 22; ++x) expected[row * 32 + (x / 4 ^ row) * 4 + x % 4] = rows[(row - 1) * 24 + x];
  }
  EXPECT_EQ(kernel.run<unsigned>(256), expected);
}

// The operands of the products are parts of one matrix of small whole numbers, so every sum is exact.
int element(int row, int column) { return (row * 7 + column * 3 + row * column % 11) % 7 - 3; }

template <class Code>
std::vector<Code> matrix(DType dtype, int rows, int columns) {
  std::vector<Code> codes(rows * columns);
  for (int i = 0; i < rows * columns; ++i) codes[i] = reference_code(dtype, element(i / columns, i % columns));
  return codes;
}

// The matrix's top left corner times itself, or times its own transpose.
std::vector<float> square(int rows, int columns, int depth, bool b_transposed) {
  std::vector<float> d(rows * columns);
  for (int i = 0; i < rows * columns; ++i) {
    const int n = i % columns;
    for (int k = 0; k < depth; ++k) d[i] += element(i / columns, k) * (b_transposed ? element(k, n) : element(n, k));
  }
  return d;
}

constexpr const char* store_accumulator = R"(
    constexpr int COLUMNS = sizeof d / 2;
    for (int i = 0; i < COLUMNS / 2; ++i) {
      const int row = t / 32 * 16 + t % 32 / 4 + i / 2 % 2 * 8, column = i / 4 * 8 + t % 4 * 2 + i % 2;
      store(p.out + row * COLUMNS + column, __float_as_uint(d[i]));
    })";

TEST(Mma, MultipliesWhatLdmatrixLoads) {
  for (const bool transposed : {false, true}) {
    Snippet kernel(std::string(R"(
      copy_async(smem + 16 * t, p.in + 4 * t, true);
      commit_copies();
      wait_for_copies<0>();
      __syncwarp();
      u32 a[4], b[4];
      float d[8] = {};
      load_matrices(a, smem + t % 16 * 32 + t / 16 * 16);)") +
                   (transposed ? "load_matrices_transposed(b, smem + t % 16 * 32 + t / 16 * 16);"
                               : "load_matrices(b, smem + (t / 16 * 8 + t % 8) * 32 + t / 8 % 2 * 16);") +
                   "mma<BF16>(d, a, b); mma<BF16>(d + 4, a, b + 2);" + store_accumulator);
    kernel.input(matrix<std::uint16_t>(DType::bf16, 16, 16));
    EXPECT_EQ(kernel.run<float>(16 * 16), square(16, 16, 16, transposed));
  }
}

// TMA brings 64 rows of 256 bytes, as two panels of 8192 bytes.
template <class Code>
Snippet warpgroup_product(DType dtype, const std::string& products) {
  Snippet kernel(R"(
    if (t == 0) {
      mbarrier_init(smem + 16384, 1);
      mbarrier_arrive_expecting(smem + 16384, 16384);
      for (int i = 0; i < 2; ++i) tma_load(smem + 8192 * i, p.map, smem + 16384, 128 * i, 0, 0, 0, EVICT_NORMAL);
    }
    __syncthreads();
    mbarrier_wait(smem + 16384, 0);
    wgmma_fence();)" +
                     products + "wgmma_commit(); wgmma_wait<0>();" + store_accumulator,
                 {.threads = 128, .shared_bytes = 16392});
  kernel.input(matrix<Code>(dtype, 64, 256 / sizeof(Code)));
  kernel.map({.element_bytes = 1, .shape = {256, 64, 1, 1}, .stride_bytes = {256, 16, 16}, .box = {128, 64, 1, 1}});
  return kernel;
}

TEST(Wgmma, ReadsBothOperandsThroughDescriptors) {
  const auto products = [](const std::string& type) {
    return "using T = " + type + R"(;
      float d[12];
      for (int i = 0; i < 8; ++i) {
        const u64 both = descriptor(smem + i / 4 * 8192 + i % 4 * 32, 16, 1024);
        wgmma<false>(T{}, d, both, both, i > 0);
      })";
  };
  EXPECT_EQ(warpgroup_product<std::uint16_t>(DType::f16, products("F16")).run<float>(64 * 24),
            square(64, 24, 128, false));
  EXPECT_EQ(warpgroup_product<std::uint8_t>(DType::fp8_e4m3, products("E4M3")).run<float>(64 * 24),
            square(64, 24, 256, false));
}

TEST(Wgmma, TakesAFromRegistersAndBTransposed) {
  Snippet kernel = warpgroup_product<std::uint16_t>(DType::bf16, R"(
    u32 a[16];
    float d[64] = {};
    const int row = t / 32 * 16 + t % 16;
    for (int i = 0; i < 4; ++i) load_matrices(a + 4 * i, smem + row * 128 + ((2 * i + t % 32 / 16) ^ row % 8) * 16);
    for (int i = 0; i < 4; ++i) wgmma<true>(BF16{}, d, a + 4 * i, descriptor(smem + i * 2048, 8192, 1024), true);)");
  EXPECT_EQ(kernel.run<float>(64 * 128), square(64, 128, 64, true));
}

}  // namespace
}  // namespace attnjit::test
