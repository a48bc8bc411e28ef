// Cache writes of stored values, of used lengths, and with scales for each request.
#include <array>
#include <cmath>

#include "reference/runner.h"
#include "support/refusal.h"
#include "support/rig.h"

namespace attnjit::test {
namespace {

using reference::get;
using reference::set;

/// A linear cache of 2 rows of 16 tokens, with one head of 16 channels.
struct SmallWrite {
  SmallWrite(const Rig& own_rig, const char* members)
      : rig(own_rig),
        memory(rig.device),
        append(rig.load(Spec::from_json(std::string(R"({"heads": 1, "head_dim": 16, )") + members + "}"),
                        Operation::append)) {}

  Tensor place(const Tensor& tensor) { return memory.upload(host, tensor); }

  /// Writes the tokens as K and as V, and returns both caches.
  std::array<Tensor, 2> run(const Batch& batch, const Tensor& tokens, AppendArgs args = {}) {
    args.k = args.v = place(tokens);
    for (Tensor* cache : {&args.k_cache, &args.v_cache})
      *cache = place(host.allocate(*append.spec().kv_dtype, {2, 16, 1, 16}));
    const auto turn = rig.exclusive();
    append.append(batch, args);
    return {memory.download(args.k_cache, host), memory.download(args.v_cache, host)};
  }

  const Rig& rig;
  reference::HostMemory host;
  reference::DeviceMemory memory;
  Dispatch append;
};

DEVICE_TEST(Inputs, ThatAreFp8AlreadyKeepEveryFiniteCode) {
  for (const char* members : {R"("kv_dtype": "fp8_e4m3", "append": {"input_dtype": "fp8_e4m3"})",
                              R"("kv_dtype": "fp8_e5m2", "append": {"input_dtype": "fp8_e5m2"})"}) {
    SmallWrite write(rig, members);
    const Tensor tokens = write.host.allocate(*write.append.spec().kv_dtype, {16, 1, 16});
    for (int code = 0; code < 256; ++code) {
      *reference::address(tokens, {code / 16, 0, code % 16}) = static_cast<std::byte>(code);
      if (!std::isfinite(get(tokens, {code / 16, 0, code % 16}))) set(tokens, {code / 16, 0, code % 16}, 1);
    }
    const Batch batch{.q_indptr = write.place(write.host.ints({0, 0, 16})),
                      .kv_lens = write.place(write.host.ints({0, 16}))};
    for (const Tensor& cache : write.run(batch, tokens)) {
      EXPECT_EQ(reference::bytes(cache.select(0, 1)), reference::bytes(tokens));
    }
    EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "k_scale was given, but the inputs are stored values",
                           [&] { write.run(batch, tokens, {.k_scale = write.place(write.host.floats({2}))}); }));
    EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "q was given as stored",
                           [&] { write.run(batch, tokens, {.q = write.place(tokens)}); }));
  }
}

DEVICE_TEST(Inputs, MayHaveUsedLengthsAndScalesForEachRequest) {
  SmallWrite write(rig, R"("kv_dtype": "int8")");
  const Tensor tokens = write.host.allocate(DType::bf16, {7, 1, 16});
  for (int token = 0; token < 7; ++token) set(tokens, {token}, 8 * (token + 1));
  const Batch batch{.q_indptr = write.place(write.host.ints({0, 4, 7})),
                    .q_lens = write.place(write.host.ints({2, 1})),
                    .kv_lens = write.place(write.host.ints({5, 1}))};
  const Tensor scales = write.place(write.host.floats({2, 4}, DType::f32, {2, 1}));
  const auto [k, v] = write.run(batch, tokens, {.k_scale = scales});

  std::vector<double> expected(32);
  expected[3] = 8, expected[4] = 16, expected[16] = 40;
  EXPECT_EQ(reference::values(v.select(3, 0)), expected);
  expected[3] = 4, expected[4] = 8, expected[16] = 10;
  EXPECT_EQ(reference::values(k.select(3, 0)), expected);

  const Tensor slots = write.place(write.host.ints({0, 1, 2, 3, 4, 5, 6}));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "k_scale has a row for each request, but the batch is empty",
                         [&] { write.run({}, tokens, {.slots = slots, .k_scale = scales}); }));
}

}  // namespace
}  // namespace attnjit::test
