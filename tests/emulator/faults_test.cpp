// Wrong kernels, most of which a GPU would let pass, and what the emulator makes of them.
#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "attnjit/error.h"
#include "emulator/snippet.h"

namespace attnjit::test {
namespace {

using detail::Order;
using Words = std::vector<unsigned>;
constexpr unsigned poison = 0xffffffff;

testing::AssertionResult says(const std::string& message, const std::string& part) {
  if (message.find(part) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << '"' << part << "\" is not in: " << message;
}

TEST(MissingWait, ACopyIsPoisonUntilItsOwnGroupIsWaitedFor) {
  Snippet kernel(R"(
    store_shared(smem, 5);
    copy_async_narrow<4>(smem, p.in, true);
    commit_copies();
    copy_async_narrow<4>(smem + 4, p.in + 1, true);
    commit_copies();
    store(p.out, load_shared<u32>(smem));
    wait_for_copies<1>();
    store(p.out + 1, load_shared<u32>(smem));
    store(p.out + 2, load_shared<u32>(smem + 4));
    wait_for_copies<0>();
    store(p.out + 3, load_shared<u32>(smem + 4));)",
                 {.threads = 1});
  kernel.input(Words{7, 8});
  EXPECT_EQ(kernel.run<unsigned>(4), (Words{poison, 7, poison, 8}));
}

const detail::TensorMapShape one_row{
    .element_bytes = 4, .shape = {32, 1, 1, 1}, .stride_bytes = {128, 128, 128}, .box = {32, 1, 1, 1}};

TEST(MissingWait, ABoxIsPoisonUntilItsBarrierIsWaitedFor) {
  Snippet kernel(R"(
    store_shared(smem, 5);
    mbarrier_init(smem + 512, 1);
    mbarrier_arrive_expecting(smem + 512, 128);
    tma_load(smem, p.map, smem + 512, 0, 0, 0, 0, EVICT_NORMAL);
    store(p.out, load_shared<u32>(smem));
    mbarrier_wait(smem + 512, 0);
    store(p.out + 1, load_shared<u32>(smem));)",
                 {.threads = 1});
  kernel.input(Words(32, 7));
  kernel.map(one_row);
  EXPECT_EQ(kernel.run<unsigned>(2), (Words{poison, 7}));
}

TEST(MissingWait, ABlockMayNotEndWithABoxInFlight) {
  Snippet kernel(R"(
    mbarrier_init(smem + 512, 1);
    mbarrier_arrive_expecting(smem + 512, 128);
    tma_load(smem, p.map, smem + 512, 0, 0, 0, 0, EVICT_NORMAL);)",
                 {.threads = 1});
  kernel.input(Words(32, 7));
  kernel.map(one_row);
  EXPECT_TRUE(says(kernel.fault(), "ended with a TMA copy in flight"));
}

// A product of ones, so each result is 16. `meanwhile` runs between its issue and its wait.
Snippet product_of_ones(const std::string& meanwhile, const std::string& fence = "fence_async_proxy();") {
  return Snippet(
      "u32 a[4] = {0x3c003c00, 0x3c003c00, 0x3c003c00, 0x3c003c00};\n"
      "store_shared(smem + 8 * t, Vector<u32, 2>{a[0], a[0]});\n" +
          fence + R"(
    __syncthreads();
    float d[4], early = 0;
    wgmma_fence();
    wgmma<false>(F16{}, d, a, descriptor(smem, 16, 1024), false);
    wgmma_commit();)" +
          meanwhile + R"(
    wgmma_wait<0>();
    store(p.out + t, __float_as_uint(d[0] + early));)",
      {.threads = 128});
}

TEST(MissingWait, AnAccumulatorIsNanUntilItsProductIsWaitedFor) {
  EXPECT_EQ(product_of_ones("").run<float>(128), std::vector<float>(128, 16));
  for (const float value : product_of_ones("early = d[0];").run<float>(128)) EXPECT_TRUE(std::isnan(value));
}

TEST(MissingWait, ABufferReusedUnderAProductSpoilsIt) {
  EXPECT_TRUE(std::isnan(product_of_ones("store_shared(smem, 0);").run<float>(128)[0]));
}

TEST(MissingWait, RegistersOfAProductInFlightMayNotChange) {
  EXPECT_TRUE(says(product_of_ones("d[1] *= 2;").fault(), "an accumulator changed"));
  EXPECT_TRUE(says(product_of_ones("a[3] = 0;").fault(), "A's registers changed"));
}

TEST(MissingWait, AllWarpsOfAGroupMustWaitOrNone) {
  const char* one_waits = R"(
    if (t < 32) wgmma_wait<0>();
    wgmma<false>(F16{}, d, a, descriptor(smem, 16, 1024), true);
    wgmma_commit();)";
  EXPECT_TRUE(says(product_of_ones(one_waits).fault(), "only some warps"));
}

TEST(MissingWait, AProductNeedsAProxyFenceAfterStores) {
  EXPECT_TRUE(says(product_of_ones("", "").fault(), "no fence_async_proxy"));
}

TEST(Deadlock, TheReportSaysWhoWaitsOnWhat) {
  Snippet kernel(R"(
    if (t == 0) mbarrier_init(smem, 2);
    __syncthreads();
    if (t == 0) mbarrier_arrive(smem);
    if (t < 32) mbarrier_wait(smem, 0);
    if (t >= 64) barrier_sync(3, 64);)",
                 {.threads = 96});
  const std::string report = kernel.fault();
  const std::string line = kernel.place_of("if (t < 32) mbarrier_wait").substr(sizeof "snippet.cu");
  EXPECT_TRUE(says(report, "deadlock in block 0"));
  EXPECT_TRUE(says(report, "threads 0 to 31: mbarrier_wait at line " + line +
                               ", for phase 0 of mbarrier 0x400, which has 1 of 2 arrivals"));
  EXPECT_TRUE(says(report, "threads 32 to 63: exited"));
  EXPECT_TRUE(says(report, "for barrier 3, which has 32 of 64 threads"));
}

TEST(Deadlock, AWrongByteCountShows) {
  Snippet kernel(R"(
    mbarrier_init(smem + 512, 1);
    mbarrier_arrive_expecting(smem + 512, 256);
    tma_load(smem, p.map, smem + 512, 0, 0, 0, 0, EVICT_NORMAL);
    mbarrier_wait(smem + 512, 0);)",
                 {.threads = 1});
  kernel.input(Words(32));
  kernel.map(one_row);
  EXPECT_TRUE(says(kernel.fault(), "1 of 1 arrivals and 128 of 256 bytes"));
}

TEST(Deadlock, TakingMoreRegistersThanWereGivenUp) {
  const auto grow_to = [](const std::string& count) {
    return Snippet("if (t < 128) shrink_registers<40>(); else grow_registers<" + count + ">();", {.threads = 384});
  };
  EXPECT_EQ(grow_to("232").fault(), "no fault");
  EXPECT_TRUE(says(grow_to("240").fault(), "grow_registers at line"));
}

TEST(Bounds, AReadPastAPageTableNamesItsLine) {
  // 17 keys in pages of 16 have a table of two entries, and a tile of 128 keys looks up eight.
  Snippet kernel("if (t == 2) store(p.out, load(p.in + t));", {.threads = 8});
  kernel.input(Words{4, 9});
  EXPECT_EQ(kernel.fault(), kernel.place_of("if (t == 2)") + ": block 0, thread 2: reads 4 bytes out of bounds, " +
                                "at offset 8 of an allocation of 8 bytes");
}

TEST(Bounds, EveryKindOfAccessIsChecked) {
  const std::pair<const char*, const char*> cases[] = {
      {"store(p.out - 1, 0u);", "writes 4 bytes out of bounds, at offset -4"},
      {"atomicAdd(p.out + 1, 1);", "writes 4 bytes out of bounds, at offset 4"},
      {"load(reinterpret_cast<const Vector<u32, 4>*>(p.in + 1));", "reads 16 misaligned bytes"},
      {"copy_async(smem, p.in + 16, true);", "reads 16 bytes out of bounds"},
      {"copy_async(smem + 8, p.in, true);", "is not a multiple of 16"},
      {"load_shared<u32>(smem + 1024);", "at offset 1024 of 1024 bytes of shared memory"},
      {"tma_load(smem, p.map, smem + 512, 0, 0, 0, 0, EVICT_NORMAL);", "reads 128 bytes out of bounds"},
      {"mbarrier_arrive(smem);", "before it is initialised"},
      {"__builtin_assume(t > 0);", "__builtin_assume(t > 0) is false"},
  };
  for (const auto& [body, message] : cases) {
    Snippet kernel(body, {.threads = 1});
    kernel.input(Words(16));
    kernel.map(one_row);
    EXPECT_TRUE(says(kernel.fault(), message));
  }
}

TEST(Bounds, FreshMemoryIsPoison) {
  Snippet kernel("store(p.out, shared_memory<u32>());", {.threads = 1});
  EXPECT_EQ(kernel.run<unsigned>(2), (Words{poison, poison}));
}

TEST(DependentLaunch, AnEarlyKernelWaitsInEveryThreadThatTouchesMemory) {
  const std::string body = "if (t != 5) wait_for_previous_kernel(); store(p.out + t, 1u);";
  EXPECT_TRUE(says(Snippet(body, {.order = Order::early}).fault(),
                   "thread 5: writes global memory before wait_for_previous_kernel"));
  EXPECT_EQ(Snippet(body, {.order = Order::beside}).fault(), "no fault");
}

TEST(DependentLaunch, EarlyLoadsAndPrefetchesNeedNoWaitButKeepTheirBounds) {
  const auto fault = [](const std::string& body) {
    return Snippet(body + "; wait_for_previous_kernel();", {.order = Order::early}).fault();
  };
  EXPECT_EQ(fault("load_early(reinterpret_cast<const int*>(p.out)); prefetch(p.out)"), "no fault");
  EXPECT_TRUE(says(fault("load_early(reinterpret_cast<const int*>(p.out) - 1)"), "out of bounds"));
  EXPECT_TRUE(says(fault("prefetch(p.out - 1)"), "out of bounds"));
}

TEST(DependentLaunch, ABlockBesideThePreviousKernelAcquiresBeforeItReads) {
  const auto fault = [](const std::string& acquirer) {
    const std::string body = "if (" + acquirer + R"() load_acquiring(reinterpret_cast<const int*>(p.out));
      __syncthreads();
      load(p.out);
      wait_for_previous_kernel();)";
    return Snippet(body, {.blocks = 2, .order = Order::beside}).fault();
  };
  EXPECT_EQ(fault("t == 0"), "no fault");
  EXPECT_TRUE(says(fault("blockIdx.x == 0"), "before its block has called load_acquiring"));
}

TEST(DependentLaunch, SomeThreadMustWait) {
  EXPECT_TRUE(says(Snippet("store(p.out + t, 1u);", {.order = Order::beside}).fault(), "no thread had called"));
}

TEST(Divergence, LanesMustMeetAtTheSameInstruction) {
  EXPECT_TRUE(says(Snippet("if (t < 7) __syncthreads(); else __syncwarp();").fault(), "the warp has diverged"));
}

TEST(Interleaving, FollowsFromTheSeed) {
  const auto tickets = [](std::uint64_t seed) {
    Snippet kernel("store(p.out + 1 + blockIdx.x * 64 + t, atomicAdd(p.out, 1));", {.threads = 64, .blocks = 6},
                   {.seed = seed});
    return kernel.run<unsigned>(1 + 6 * 64);
  };
  const Words first = tickets(1);
  EXPECT_EQ(std::set(first.begin(), first.end()).size(), first.size());
  EXPECT_EQ(tickets(1), first);
  EXPECT_NE(tickets(2), first);
}

TEST(Interleaving, ShowsAMissingBarrier) {
  Snippet kernel("store_shared(smem + 4 * t, 1); store(p.out + t, load_shared<u32>(smem + 4 * (t ^ 1)));");
  EXPECT_NE(kernel.run<unsigned>(32), Words(32, 1));
}

TEST(TensorMaps, AreRefusedAsTheDriverRefusesThem) {
  Snippet kernel("");
  kernel.input(Words(32));
  const auto refusal = [&](auto change) -> std::string {
    detail::TensorMapShape view = one_row;
    change(view);
    try {
      kernel.map(view);
    } catch (const Error& error) {
      return error.what();
    }
    return "accepted";
  };
  EXPECT_TRUE(says(refusal([](auto& view) { view.shape[2] = 0; }), "extent 2 is 0"));
  EXPECT_TRUE(says(refusal([](auto& view) { view.stride_bytes[0] = 136; }), "stride 1 is 136"));
  EXPECT_TRUE(says(refusal([](auto& view) { view.box[1] = 257; }), "box side 1 is 257"));
  EXPECT_TRUE(says(refusal([](auto& view) { view.box[0] = 64; }), "box row in bytes is 256"));
}

TEST(Compiler, ReportsAMistakeAtTheLineOfTheEmittedSource) {
  const std::string place = Snippet("int mistake = 0;").place_of("mistake");
  try {
    const Snippet kernel("int mistake = nonsense;");
    FAIL() << "it compiled";
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::compile_failed);
    EXPECT_TRUE(says(error.what(), place + ":"));
  }
}

}  // namespace
}  // namespace attnjit::test
