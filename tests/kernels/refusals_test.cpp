// Bad arguments are refused by name, before anything is launched.
#include <algorithm>

#include "attnjit/error.h"
#include "kernels/check.h"

namespace attnjit::test {
namespace {

struct Call {
  Batch batch;
  Capacity capacity;
  Workspace workspace;
  AttentionArgs args;
};

struct Mistake {
  const char* name;  ///< What the message must contain.
  void (*make)(Call&);
};

void advance(void*& pointer, int bytes) { pointer = static_cast<char*>(pointer) + bytes; }

testing::AssertionResult refuses(const std::string& name, const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    const std::string message = error.what();
    if (error.code() == ErrorCode::invalid_argument && message.find(name) != std::string::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "no refusal of \"" << name << "\": " << message;
  }
  return testing::AssertionFailure() << "a wrong \"" << name << "\" was accepted";
}

void expect_refusals(const Rig& rig, const Problem& problem, std::initializer_list<Mistake> mistakes) {
  const Dispatch attention = rig.load(problem.spec);
  const auto turn = rig.exclusive();
  DeviceProblem placed(rig.device, problem);
  const Call right{placed.batch, placed.capacity, placed.workspace(attention), placed.args};
  for (const Mistake& mistake : mistakes) {
    Call call = right;
    mistake.make(call);
    EXPECT_TRUE(refuses(
        mistake.name, [&] { attention.run(attention.schedule(call.batch, call.capacity, call.workspace), call.args); }))
        << "mistake " << &mistake - mistakes.begin();
  }
  const std::vector<std::byte> out = reference::bytes(placed.result().out);
  EXPECT_EQ(std::ranges::count(out, std::byte{0xff}), std::ssize(out)) << "a refused call wrote to out";
}

const Requests two_requests = {{1, 40}, {20, 20}};

DEVICE_TEST(Refusals, OfBatchesAndWorkspaces) {
  expect_refusals(rig, generate(spec_with(), two_requests),
                  {
                      {"q_indptr", [](Call& c) { c.batch.q_indptr = {}; }},
                      {"q_indptr has dtype int64", [](Call& c) { c.batch.q_indptr.dtype = DType::int64; }},
                      {"q_lens", [](Call& c) { c.batch.q_lens = c.batch.q_indptr; }},
                      {"page_table", [](Call& c) { c.batch.page_table.shape[0] = 1; }},
                      {"page_table", [](Call& c) { c.batch.page_table.strides[1] = 2; }},
                      {"kv_lens", [](Call& c) { c.batch.kv_lens = {}; }},
                      {"kv_lens", [](Call& c) { advance(c.batch.kv_lens.data, 2); }},
                      {"kv_indptr", [](Call& c) { c.batch.kv_indptr = c.batch.q_indptr; }},
                      {"page_indptr", [](Call& c) { c.batch.page_indptr = c.batch.q_indptr; }},
                      {"live_requests", [](Call& c) { c.batch.live_requests = c.batch.kv_lens; }},
                      {"q_positions",
                       [](Call& c) {
                         c.batch.q_positions = {c.args.q.data, DType::int32, {21}};
                       }},
                      {"requests", [](Call& c) { c.capacity.requests = 1; }},
                      {"requests", [](Call& c) { c.capacity.requests = -1; }},
                      {"query_tokens", [](Call& c) { c.capacity.query_tokens = 20; }},
                      {"max_q_len", [](Call& c) { c.capacity.max_q_len = -1; }},
                      {"max_sms", [](Call& c) { c.capacity.max_sms = 0; }},
                      {"splits", [](Call& c) { c.capacity.splits = 0; }},
                      {"workspace", [](Call& c) { --c.workspace.bytes; }},
                      {"workspace", [](Call& c) { c.workspace.data = nullptr; }},
                      {"workspace", [](Call& c) { advance(c.workspace.data, 4); }},
                  });
}

DEVICE_TEST(Refusals, OfTensors) {
  expect_refusals(rig, generate(spec_with(), two_requests),
                  {
                      {"q has dtype f16", [](Call& c) { c.args.q.dtype = DType::f16; }},
                      {"q has shape", [](Call& c) { c.args.q.shape[1] = 4; }},
                      {"q starts at", [](Call& c) { advance(c.args.q.data, 2); }},
                      {"q has strides", [](Call& c) { c.args.q.strides[0] += 1; }},
                      {"k has a null pointer", [](Call& c) { c.args.k.data = nullptr; }},
                      {"k has shape", [](Call& c) { c.args.k = c.args.k.transpose(1, 2); }},
                      {"k has strides", [](Call& c) { c.args.k.strides[3] = 2; }},
                      {"v is missing", [](Call& c) { c.args.v = {}; }},
                      {"v has strides", [](Call& c) { c.args.v.strides[0] *= -1; }},
                      {"out has shape", [](Call& c) { --c.args.out.shape[0]; }},
                      {"out has strides", [](Call& c) { c.args.out.strides[0] = 0; }},
                      {"lse has dtype", [](Call& c) { c.args.lse.dtype = DType::bf16; }},
                      {"lse has strides", [](Call& c) { c.args.lse.strides[0] = 1; }},
                  });
}

DEVICE_TEST(Refusals, OfArgumentsThatTheSpecWouldIgnore) {
  static constexpr auto floats = [](const Call& c, int count) { return Tensor(c.args.q.data, DType::f32, {count}); };
  expect_refusals(rig, generate(spec_with(), two_requests),
                  {
                      {"sinks", [](Call& c) { c.args.sinks = floats(c, 8); }},
                      {"alibi_slopes", [](Call& c) { c.args.alibi_slopes = floats(c, 8); }},
                      {"q_scale", [](Call& c) { c.args.q_scale = floats(c, 1); }},
                      {"k_scale", [](Call& c) { c.args.k_scale = floats(c, 1); }},
                      {"v_scale", [](Call& c) { c.args.v_scale = floats(c, 1); }},
                      {"q_rope", [](Call& c) { c.args.q_rope = c.args.q; }},
                      {"k_block_scales", [](Call& c) { c.args.k_block_scales = c.args.k; }},
                      {"v_block_scales", [](Call& c) { c.args.v_block_scales = c.args.v; }},
                      {"mask_bits",
                       [](Call& c) {
                         c.args.mask_bits = {c.args.q.data, DType::uint8, {64}};
                       }},
                      {"mask_indptr", [](Call& c) { c.args.mask_indptr = c.batch.q_indptr; }},
                      {"bias",
                       [](Call& c) {
                         c.args.tensors = {{"bias", floats(c, 8)}};
                       }},
                  });
}

DEVICE_TEST(Refusals, OfMissingArguments) {
  expect_refusals(rig, generate(spec_with(R"("page_size": 4, "mask": {"window": 21}, "sinks": true)"), two_requests),
                  {{"sinks is missing", [](Call& c) { c.args.sinks = {}; }},
                   {"sinks has shape", [](Call& c) { c.args.sinks.shape[0] = 2; }}});
  expect_refusals(rig, generate(spec_with(R"("kv_dtype": "nvfp4")"), two_requests),
                  {{"v_block_scales is missing", [](Call& c) { c.args.v_block_scales = {}; }},
                   {"k_scale has shape", [](Call& c) { c.args.k_scale.shape[0] = 3; }}});
  expect_refusals(rig, generate(spec_with(R"("mask": {"causal": false, "custom": true}, "scale": 0.05)"), two_requests),
                  {{"mask_bits is missing", [](Call& c) { c.args.mask_bits = {}; }},
                   {"mask_indptr has shape", [](Call& c) { --c.args.mask_indptr.shape[0]; }}});
}

DEVICE_TEST(Refusals, OfAScheduleForAnotherSpec) {
  const Dispatch attention = rig.load(spec_with());
  const Dispatch other = rig.load(spec_with(R"("softcap": 50)"));
  const auto turn = rig.exclusive();
  DeviceProblem placed(rig.device, generate(attention.spec(), two_requests));
  const Schedule step = attention.schedule(placed.batch, placed.capacity, placed.workspace(attention));
  EXPECT_TRUE(refuses("spec", [&] { other.run(step, placed.args); }));
  rig.device->synchronize(nullptr);
}

}  // namespace
}  // namespace attnjit::test
