#include "support/concurrent.h"

#include <gtest/gtest-spi.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <future>
#include <thread>
#include <vector>

namespace attnjit::test {
namespace {

using Reports = std::vector<testing::TestPartResult>;

struct Job {
  std::function<void()> body;
  const testing::TestInfo* info = nullptr;
  std::packaged_task<Reports()> task{};
  std::future<Reports> reports{};
};

// GoogleTest would credit a worker's assertions to whichever test is current, so they are held back.
Reports capture(const std::function<void()>& body) {
  using Reporter = testing::ScopedFakeTestPartResultReporter;
  testing::TestPartResultArray results;
  const Reporter reporter(Reporter::INTERCEPT_ONLY_CURRENT_THREAD, &results);
  try {
    body();
  } catch (const std::exception& error) {
    ADD_FAILURE() << "it threw: " << error.what();
  }
  Reports reports;
  reports.reserve(results.size());
  for (int i = 0; i < results.size(); ++i) reports.push_back(results.GetTestPartResult(i));
  return reports;
}

class Replay final : public testing::Test {
 public:
  explicit Replay(Job& job) : job_(job) {}

  void TestBody() override {
    for (const testing::TestPartResult& report : job_.reports.get()) {
      if (report.failed()) ADD_FAILURE_AT(report.file_name(), report.line_number()) << report.message();
      if (report.skipped()) GTEST_SKIP() << report.message();
    }
  }

 private:
  Job& job_;
};

class Workers final : public testing::EmptyTestEventListener {
 public:
  std::deque<Job> jobs;

  void OnTestIterationStart(const testing::UnitTest&, int) override {
    for (Job& job : jobs) {
      job.task = std::packaged_task<Reports()>([&job] { return capture(job.body); });
      job.reports = job.task.get_future();
    }
    next_ = 0;
    for (unsigned i = 0; i < std::max(std::thread::hardware_concurrency(), 1U); ++i) {
      threads_.emplace_back([this] { work(); });
    }
  }

  void OnTestIterationEnd(const testing::UnitTest&, int) override { threads_.clear(); }

 private:
  void work() {
    for (std::size_t i = next_++; i < jobs.size(); i = next_++) {
      if (jobs[i].info->should_run()) jobs[i].task();
    }
  }

  std::atomic<std::size_t> next_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace

bool add_concurrent_test(const std::string& suite, const std::string& name, std::function<void()> body) {
  static Workers* const workers = [] {
    auto* listener = new Workers;  // GoogleTest owns it.
    testing::UnitTest::GetInstance()->listeners().Append(listener);
    return listener;
  }();
  Job& job = workers->jobs.emplace_back(Job{std::move(body)});
  job.info = testing::RegisterTest(suite.c_str(), name.c_str(), nullptr, nullptr, __FILE__, __LINE__,
                                   [&job]() -> testing::Test* { return new Replay(job); });
  return true;
}

}  // namespace attnjit::test
