// All of the benchmark but its clock, in the emulator.
#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "attnjit/error.h"
#include "bench/attention.h"
#include "bench/cache.h"
#include "bench/report.h"
#include "bench/sparse.h"
#include "emulator/emulator.h"
#include "jit/find_nvrtc.h"
#include "jit/nvrtc.h"
#include "reference/naive.h"

namespace attnjit::bench {
namespace {

Spec small(const std::string& keys) {
  return Spec::from_json(R"({"heads": 4, "kv_heads": 2, "head_dim": 64, "page_size": 16)" + keys + "}");
}

class Bench : public testing::Test {
 protected:
  /// Makes each job's first and last call, and says that they took 10 µs.
  static std::vector<double> stand_in_timer(const std::vector<Job>& jobs) {
    for (const Job& job : jobs) {
      job.queue(0, nullptr);
      job.queue(job.calls - 1, nullptr);
    }
    return std::vector<double>(jobs.size(), 10);
  }

  std::vector<Measurement> rows;
  Session session{.planner = {.arch = Arch::sm_90a, .device = emulator::make_device()},
                  .timer = stand_in_timer,
                  .report = [this](const Measurement& row) { rows.push_back(row); }};
};

TEST_F(Bench, DeviceDrawsWhatTheHostRecomputes) {
  DeviceData data(session.planner.device);
  reference::DeviceMemory memory(session.planner.device);
  for (const DType dtype : {DType::bf16, DType::nvfp4}) {
    const reference::Noise& noise = reference::Noise::normal(dtype, 2);
    std::vector<std::byte> wanted(10'006);
    std::vector<std::byte> found(wanted.size());
    noise.fill(5, 0, wanted);
    memory.device().download(found.data(), data.draw(memory, found.size(), noise, 5), found.size(), nullptr);
    EXPECT_EQ(found, wanted);
  }

  reference::HostMemory host;
  EXPECT_TRUE(data.all_finite(memory.upload(host, host.floats({1, 2, 3, 65504}, DType::f16))));
  EXPECT_FALSE(data.all_finite(memory.upload(host, host.floats({1, 2, 3, NAN}, DType::f16))));
  EXPECT_FALSE(data.all_finite(memory.upload(host, host.floats({-INFINITY, 2}, DType::bf16))));
}

TEST_F(Bench, ChecksAndCountsEachWorkload) {
  measure_workloads(
      session,
      {attention_workload("plain", small(""), {{1, 40, 50}, {2, 1, 70}}),
       attention_workload("masked", small(R"(, "kv_dtype": "nvfp4", "mask": {"causal": false, "custom": true})"),
                          {{1, 21, 21}})},
      {{}, {.label = "bad", .tuning = {{"no_such.CHOICE", 1}}}});
  ASSERT_EQ(rows.size(), 4);
  for (const int n : {0, 2}) {
    EXPECT_EQ(rows[n].fault, "");
    EXPECT_EQ(rows[n].microseconds, 10);
    EXPECT_GT(rows[n].error, 1e-4);
    EXPECT_NE(rows[n + 1].fault.find("no_such"), std::string::npos);
    EXPECT_FALSE(rows[n + 1].microseconds);
  }
  EXPECT_EQ(rows[0].work.flops, 4.0 * 4 * 64 * (20 * (11 + 50) + 2 * 70));
  EXPECT_EQ(rows[0].work.bytes, 2 * 2 * 64 * (42 * 4 + 190 * 2));
  EXPECT_EQ(rows[2].work.bytes, 21 * (2 * 2 * 64 * 4 + 2 * 2 * 36));
}

TEST_F(Bench, ChecksAndCountsWhatEachKindOfMaskShows) {
  const auto last_ten = [](int, int) { return reference::KeyRange{118, 128}; };
  const auto second_unit = [](int, int, int) { return std::vector<int>{1}; };
  const auto first_half = [](const reference::Site& site) { return site.kv_pos < 64; };
  const std::vector<RequestGroup> requests{{1, 4, 128}};
  const Spec listed = small(R"(, "mask": "none", "select": {"count": 4, "unit": 32, "queries": 4})");
  const Spec hooked = small(R"(, "mask": "none", "mask_mod": "shown[kv_pos / 64]", "tensors": {"shown": "int32"})");
  measure_workloads(
      session,
      {attention_workload("range", small(R"(, "mask": {"causal": false, "range": true})"), requests,
                          {.range_of = last_ten}),
       attention_workload("list", listed, requests, {.entries_of = second_unit}),
       attention_workload("survey", listed, requests, {.entries_of = second_unit, .surveys_each_run = true}),
       attention_workload("hook", hooked, requests, {.twins = {.mask_mod = first_half}, .share = 0.5, .table = {1, 0}}),
       attention_workload("bias", small(R"(, "mask": "none", "bias": "bf16")"), requests)},
      {{}});
  const std::vector<int> keys{10, 32, 32, 64, 128};
  ASSERT_EQ(rows.size(), keys.size());
  for (std::size_t n = 0; n < rows.size(); ++n) {
    EXPECT_EQ(rows[n].fault, "") << rows[n].name;
    EXPECT_GT(rows[n].error, 1e-4) << rows[n].name;
    EXPECT_EQ(rows[n].work.flops, 4.0 * 4 * 64 * 4 * keys[n]) << rows[n].name;
  }
}

TEST_F(Bench, ChecksAndCountsTheIndexer) {
  const Spec spec = small(R"(, "select": {"count": 20}, "indexer": {"heads": 8, "head_dim": 64, "dtype": "fp8_e4m3"})");
  Spec other = spec;
  other.indexer->first = 10;
  Workload wrong = indexer_workload("wrong", spec, {2, 3, 150});
  wrong.spec = other;
  measure_workloads(session, {indexer_workload("right", spec, {2, 3, 150}), wrong}, {{}});
  EXPECT_EQ(rows.at(0).fault, "");
  EXPECT_EQ(rows[0].work.flops, 2.0 * 8 * 64 * 2 * (148 + 149 + 150));
  EXPECT_NE(rows.at(1).fault.find("lacks a better key"), std::string::npos) << rows[1].fault;
}

TEST_F(Bench, ReportsAWrongResultAndSaysWhenItCannotCheck) {
  const Spec spec = small(R"(, "mask_mod": "kv_pos % 2 == 0")");
  const reference::Hooks other{.mask_mod = [](const reference::Site& site) { return site.kv_pos % 3 == 0; }};
  measure_workloads(session,
                    {attention_workload("wrong", spec, {{1, 1, 9}}, {.twins = other}),
                     attention_workload("blind", spec, {{1, 1, 9}})},
                    {{}});
  EXPECT_NE(table_row(rows.at(0)).find("WRONG"), std::string::npos) << table_row(rows[0]);
  EXPECT_EQ(rows.at(1).fault, "");
  EXPECT_FALSE(rows[1].error);
}

TEST_F(Bench, MeasuresTheWorkspaceAndTheScheduler) {
  measure_overheads(session, {"overhead-workspace", "overhead-schedule"});
  ASSERT_EQ(rows.size(), 2);
  EXPECT_GT(rows[0].work.bytes, 0);
  EXPECT_LT(rows[0].work.bytes, 64 << 20);
  EXPECT_EQ(rows[1].microseconds, 10);
}

TEST_F(Bench, RunsTheCacheOperationsBesideCopiesOfAsManyBytes) {
  measure_workloads(session, cache_workloads(1), {{}});
  ASSERT_EQ(rows.size(), 7);
  for (const Measurement& row : rows) EXPECT_EQ(row.fault, "") << row.name;
  EXPECT_EQ(rows[1].work.bytes, 8 * 2 * 48 * 128 * 2);
  EXPECT_EQ(rows[2].work.bytes, rows[1].work.bytes);
}

/// Compiles for a real GPU, and loads nothing.
class CompilingDevice final : public detail::Device {
 public:
  const detail::DeviceInfo& info() const override { return info_; }
  std::shared_ptr<const detail::Compiler> compiler() const override {
    return std::make_shared<detail::Nvrtc>(detail::find_nvrtc({}), "sm_90");
  }
  std::unique_ptr<detail::Function> load(const detail::LaunchRecord& record, const std::string& code) override {
    if (code.find(record.name) != std::string::npos) ++kernels;
    return nullptr;
  }
  void encode_tensor_map(void*, const detail::TensorMapShape&) const override {}
  void* allocate(std::size_t) override { return nullptr; }
  void release(void*) noexcept override {}
  void upload(void*, const void*, std::size_t, Stream) override {}
  void download(void*, const void*, std::size_t, Stream) override {}
  void copy(void*, const void*, std::size_t, Stream) override {}
  void fill(void*, std::uint8_t, std::size_t, Stream) override {}
  void synchronize(Stream) override {}

  int kernels = 0;

 private:
  detail::DeviceInfo info_;
};

TEST(ToolKernels, CompileWithNvrtc) {
  const auto device = std::make_shared<CompilingDevice>();
  const DeviceData data(device);
  const reference::NaiveAttention naive(device);
  graph_timer(device, 1);
  EXPECT_EQ(device->kernels, 5);
}

TEST(BenchWorkloads, HaveDistinctNamesAndAllPlan) {
  std::set<std::string> names;
  for (const Workload& workload : builtin_workloads()) {
    EXPECT_TRUE(names.insert(workload.name).second) << workload.name;
    EXPECT_NO_THROW(detail::make_plan(workload.spec, workload.operation, Arch::sm_90a)) << workload.name;
  }
  EXPECT_TRUE(names.contains("decode-64x4k"));
}

TEST(BenchWorkloads, RequestsAreParsedStrictly) {
  EXPECT_EQ(lengths_of(parse_requests("2x1x300,1x5x7")).at(2).kv_len, 7);
  for (const char* text :
       {"", "1x2", "1x2x3x4x5", "1x2x3,", "1xx3", "-1x2x3", "1x2x3k", "1x0x5", "2000000x1x1", "1x1x9999999999"}) {
    EXPECT_THROW(parse_requests(text), Error) << text;
  }
}

TEST(BenchReport, GivesRates) {
  const Measurement row{.name = "w", .microseconds = 200, .work = {.flops = 1e11, .bytes = 5e8}, .error = 0.002};
  EXPECT_EQ(table_row(row), "w                              200.0      500    2500  2.0e-03\n");
  EXPECT_NE(json_report({.name = "card"}, Arch::sm_80, {row}).find("\"gb_per_s\": 2500.0"), std::string::npos);
}

}  // namespace
}  // namespace attnjit::bench
