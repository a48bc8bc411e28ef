// What `attnjit run` accepts and refuses in a tensor file.
#include <gtest/gtest.h>
#include <unistd.h>

#include <cmath>
#include <filesystem>
#include <functional>

#include "attnjit/error.h"
#include "reference/attend.h"
#include "reference/problem_file.h"
#include "support/files.h"

namespace attnjit::reference {
namespace {

namespace fs = std::filesystem;

void expect_refusal(const std::function<void()>& action, const std::string& words) {
  try {
    action();
    ADD_FAILURE() << "accepted; expected: " << words;
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::invalid_argument);
    EXPECT_NE(std::string(error.what()).find(words), std::string::npos) << error.what() << "\nlacks: " << words;
  }
}

class TensorFile : public testing::Test {
 protected:
  ~TensorFile() override {
    std::error_code ignored;
    fs::remove(path, ignored);
  }

  void expect_damaged(const std::string& header, std::size_t data_bytes, const std::string& words) {
    const std::uint64_t length = header.size();
    detail::write_file(path,
                       std::string(reinterpret_cast<const char*>(&length), 8) + header + std::string(data_bytes, 'x'));
    expect_refusal([&] { read_safetensors(path, memory); }, words);
  }

  fs::path path = testing::TempDir() + "attnjit-tensors-" + std::to_string(getpid());
  HostMemory memory;
};

TEST_F(TensorFile, RoundTripsEveryFormOfProblem) {
  const std::pair<const char*, ProblemOptions> cases[] = {
      {R"("page_size": 4, "sinks": true, "mask": {"window": 5})", {.cache = CacheLayout::hnd, .q_positions = true}},
      {R"("page_size": 3, "kv_dtype": "nvfp4")",
       {.keys = KeyForm::csr, .cache = CacheLayout::hnd, .own_v_table = true}},
      {R"("dtype": "fp8_e4m3", "mask": {"custom": true})", {.offset = 3, .scales = ProblemOptions::Scales::per_head}},
      {R"("position_encoding": "alibi", "mask": {"custom": "tail"})",
       {.keys = KeyForm::linear_rows, .queries = QueryLayout::sbhd, .dead_requests = 2, .alibi_slopes = true}},
  };
  for (const auto& [keys, options] : cases) {
    const Spec spec = Spec::from_json(std::string(R"({"heads": 4, "kv_heads": 2, "head_dim": 32, )") + keys + "}");
    const Problem written = generate(spec, {{3, 20}, {0, 0}, {5, 5}}, options);
    detail::write_file(path, to_safetensors(inputs_of(written, options.cache)));
    const TensorMapping tensors = read_safetensors(path, memory);
    EXPECT_EQ(attend(problem_from(spec, tensors, memory, options.cache)).out, attend(written).out) << keys;
  }
}

TEST_F(TensorFile, RefusesEveryTruncation) {
  detail::write_file(path, to_safetensors({{"a", memory.ints({1, 2})}, {"b", memory.floats({1}, DType::f16)}}));
  for (auto size = static_cast<std::int64_t>(fs::file_size(path)) - 1; size >= 0; --size) {
    fs::resize_file(path, size);
    expect_refusal([&] { read_safetensors(path, memory); }, path.string());
  }
}

TEST_F(TensorFile, RefusesDamagedHeaders) {
  const auto entry = [](const char* name, const char* dtype, const char* shape, const char* offsets) {
    return std::string("\"") + name + R"(": {"dtype": )" + dtype + R"(, "shape": )" + shape + R"(, "data_offsets": )" +
           offsets + "}";
  };
  const std::string a = entry("a", R"("I32")", "[2]", "[0, 8]");
  expect_damaged("{" + a, 8, "not a JSON object");
  expect_damaged("[]", 0, "not a JSON object");
  expect_damaged(std::string(100'000, '['), 0, "nests deeper");
  expect_damaged(R"({"a": 1})", 0, "expected dtype, shape and data_offsets");
  expect_damaged("{" + a + "}", 9, "9 bytes of tensor data");
  expect_damaged("{" + a + "," + a + "}", 8, "twice");
  expect_damaged("{" + a + "," + entry("b", R"("I32")", "[2]", "[4, 12]") + "}", 12, "no gap or overlap");
  expect_damaged("{" + entry("a", R"("F64")", "[1]", "[0, 8]") + "}", 8, "dtype is \"F64\"");
  expect_damaged("{" + entry("a", R"("I32")", "[-2]", "[0, 8]") + "}", 8, "shape is [-2]");
  expect_damaged("{" + entry("a", R"("I32")", "[3]", "[0, 8]") + "}", 8, "12 bytes");
  expect_damaged("{" + entry("a", R"("I32")", "[2]", "[8]") + "}", 8, "data_offsets");
  expect_damaged("{" + entry("a", R"("U8")", "[4294967296, 4294967296]", "[0, 0]") + "}", 0, "data_offsets");
  expect_damaged("{" + entry("a", R"("U8")", "[1, 1, 1, 1, 1, 1, 1]", "[0, 1]") + "}", 1, "rank 7");
  expect_refusal([&] { read_safetensors(testing::TempDir(), memory); }, "cannot be read");
}

/// A valid file with two requests, of 2 queries on 11 keys and 1 on 3, for a test to spoil.
class Inputs {
 public:
  explicit Inputs(const std::string& keys, const ProblemOptions& options = {})
      : problem_(generate(Spec::from_json(R"({"heads": 4, "kv_heads": 2, "head_dim": 16, )" + keys + "}"),
                          {{2, 11}, {1, 3}}, options)),
        tensors_(inputs_of(problem_, CacheLayout::nhd)) {}

  Inputs& with(const std::string& name, Index index, double value) {
    set(tensors_.at(name), index, value);
    return *this;
  }
  Inputs& with(const std::string& name, DType dtype, const Shape& shape) {
    tensors_[name] = problem_.memory.allocate(dtype, shape);
    return *this;
  }
  Inputs& without(const std::string& name) {
    tensors_.erase(name);
    return *this;
  }

  Problem read(CacheLayout layout = CacheLayout::nhd) const {
    return problem_from(problem_.spec, tensors_, problem_.memory, layout);
  }
  void refused(const std::string& words) const {
    expect_refusal([&] { read(); }, words);
  }

 private:
  Problem problem_;
  TensorMapping tensors_;
};

constexpr const char* paged = R"("page_size": 4)";
constexpr const char* contiguous = R"("page_size": 0)";

TEST(RunInputs, MissingMalformedAndUnusedTensors) {
  Inputs(paged).without("v").refused("tensor v is missing");
  Inputs(paged).without("kv_lens").refused("tensor kv_lens is missing");
  Inputs(paged).with("q", DType::f16, {3, 4, 16}).refused("q is f16 [3, 4, 16]; expected bf16");
  Inputs(paged).with("q_indptr", DType::int64, {3}).refused("q_indptr is int64");
  Inputs(paged).with("q_indptr", DType::int32, {0}).refused("q_indptr is empty");
  Inputs(paged).with("v", DType::bf16, {5, 4, 2, 16}).refused("pages = 6");
  Inputs(paged).with("kv_lens", DType::int32, {3}).refused("requests = 2");
  expect_refusal([] { Inputs(paged).read(CacheLayout::hnd); }, "kv_heads = 2, page_size = 4");
  for (const char* name :
       {"sinks", "k_scale", "q_positions", "alibi_slopes", "mask_bits", "kv_indptr", "page_indptr", "out"}) {
    Inputs(paged).with(name, DType::f32, {1}).refused("is not used");
  }
}

TEST(RunInputs, OffsetsAndLengths) {
  Inputs(paged).with("q_indptr", {0}, -1).refused("q_indptr[0] is -1");
  Inputs(paged).with("q_indptr", {2}, 1).refused("q_indptr[2] is 1; expected 2 to 3");
  Inputs(paged).with("q_indptr", {2}, 4).refused("q_indptr[2] is 4");
  Inputs(paged).with("kv_lens", {0}, 13).refused("kv_lens[0] is 13; expected 0 to 12");
  Inputs(paged).with("kv_lens", {1}, -1).refused("kv_lens[1] is -1");
  Inputs(paged, {.keys = KeyForm::csr}).with("last_page_len", {0}, 5).refused("last_page_len[0] is 5");
  Inputs(paged, {.keys = KeyForm::csr}).with("page_indptr", {2}, 5).refused("page_indptr[2] is 5");
  Inputs(contiguous).with("kv_indptr", {2}, 15).refused("kv_indptr[2] is 15");
  Inputs(contiguous, {.keys = KeyForm::linear_rows}).with("cache_rows", {1}, 3).refused("cache_rows[1] is 3");
  Inputs(contiguous, {.queries = QueryLayout::bshd}).with("q_lens", {1}, 3).refused("q_lens[1] is 3");
  Inputs(contiguous, {.dead_requests = 1}).with("live_requests", {0}, 4).refused("live_requests[0] is 4");
}

TEST(RunInputs, OnlyPagesThatAQuerySeesMustExist) {
  constexpr const char* window = R"("page_size": 4, "mask": {"window": 4})";
  EXPECT_NO_THROW(Inputs(window).with("page_table", {0, 0}, -7).with("page_table", {1, 1}, 99).read());
  Inputs(window).with("page_table", {0, 1}, 6).refused("page 1 of request 0 has id 6; expected 0 to 5");
  Inputs(window, {.q_positions = true}).with("q_positions", {0}, 6).refused("page 0 of request 0");
  Inputs(paged, {.keys = KeyForm::csr}).with("page_indices", {3}, -1).refused("page_indices: page 0 of request 1");
  Inputs(paged, {.own_v_table = true}).with("v_page_table", {0, 2}, 6).refused("v_page_table: page 2");
}

TEST(RunInputs, MasksScalesAndSinks) {
  Inputs(R"("mask": {"custom": true})").with("mask_indptr", {1}, 2).refused("2 x 11 bits need 3");
  Inputs(R"("mask": {"custom": true})").with("mask_bits", DType::uint8, {3}).refused("mask_indptr[2] is 4");
  for (const double scale : {0.0, -1.0, 1.0 * NAN, 1.0 * INFINITY}) {
    Inputs(R"("kv_dtype": "int8")").with("v_scale", {0}, scale).refused("v_scale[0]");
  }
  Inputs(R"("kv_dtype": "int8")").with("k_scale", DType::f32, {4}).refused("[kv_heads = 2]");
  Inputs(R"("sinks": true)").with("sinks", {3}, NAN).refused("sinks[3]");
  EXPECT_NO_THROW(Inputs(R"("sinks": true)").with("sinks", {3}, -INFINITY).read());
}

TEST(RunInputs, HookTensorsGoByName) {
  constexpr const char* hooked = R"("score_mod": "score + bias[head]", "tensors": {"bias": "f32"})";
  Inputs(hooked).refused("tensor bias is missing");
  Inputs(hooked).with("bias", DType::f16, {4}).refused("bias is f16 [4]");
  EXPECT_EQ(Inputs(hooked).with("bias", DType::f32, {4}).read().args.tensors.at(0).name, "bias");
}

}  // namespace
}  // namespace attnjit::reference
