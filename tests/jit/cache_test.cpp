// The cache under stress. Whatever is done to it, a build gives the right code and does not hang.
#include <sys/resource.h>

#include <atomic>
#include <fstream>
#include <future>
#include <latch>
#include <thread>

#include "jit/builder.h"
#include "jit/child.h"
#include "support/files.h"
#include "support/refusal.h"
#include "support/scratch.h"

namespace attnjit::test {
namespace {

using namespace detail;
using namespace std::chrono_literals;
namespace fs = std::filesystem;

/// Its code is the source backwards, so that a wrong result shows.
struct Reverser final : Compiler {
  std::string identity() const override { return version; }
  Binary compile(const std::string& /*name*/, const std::string& source) const override {
    ++compiles;
    meanwhile(source);
    return {{source.rbegin(), source.rend()}, "log"};
  }

  std::string version = "1";
  std::function<void(const std::string&)> meanwhile = [](const std::string&) {};
  mutable std::atomic<int> compiles = 0;
};

class Cache : public testing::Test {
 protected:
  /// Whether the result is right. Each call has a Builder of its own, as separate Planners have.
  bool builds(const std::string& source, const Log& log = {}) const {
    const Job job{compiler, "kernel", source};
    return Builder(DiskCache(folder, max_bytes), log, 0).build({&job, 1})[0].binary.code ==
           std::string(source.rbegin(), source.rend());
  }

  /// The warnings of a build that must succeed.
  std::string warnings_of(const std::string& source) const {
    std::string warnings;
    const bool right =
        builds(source, [&](const Event& event) { warnings += event.kind == EventKind::warning ? event.message : ""; });
    return right ? warnings : "the wrong code";
  }

  std::vector<CacheFile> files() const { return DiskCache(folder, max_bytes).files(); }

  ScratchFolder scratch;
  std::optional<fs::path> folder = scratch / "nested/cache";
  std::optional<std::uint64_t> max_bytes = 1 << 30;
  std::shared_ptr<Reverser> compiler = std::make_shared<Reverser>();
};

TEST_F(Cache, ReportsAMissACompileAndThenAHit) {
  std::vector<EventKind> kinds;
  compiler->meanwhile = [](const std::string&) { std::this_thread::sleep_for(5ms); };
  const Log log = [&](const Event& event) {
    kinds.push_back(event.kind);
    EXPECT_EQ(event.kernel, "kernel");
    EXPECT_GT(event.seconds, event.kind == EventKind::compiled ? 0.005 : 0);
  };
  EXPECT_TRUE(builds("source", log));
  EXPECT_TRUE(builds("source", log));
  EXPECT_EQ(kinds, (std::vector{EventKind::cache_miss, EventKind::compiled, EventKind::cache_hit}));
}

TEST_F(Cache, KeysOnSourceAndCompiler) {
  EXPECT_TRUE(builds("one") && builds("two") && builds("one"));
  EXPECT_EQ(compiler->compiles, 2);
  compiler->version = "2";
  EXPECT_TRUE(builds("one"));
  EXPECT_EQ(compiler->compiles, 3);
}

TEST_F(Cache, CompilesTheLongestFirstAndEqualJobsOnce) {
  std::vector<std::string> order;
  compiler->meanwhile = [&](const std::string& source) { order.push_back(source); };
  const std::vector<Job> jobs = {
      {compiler, "k", "ab"}, {compiler, "k", "abcd"}, {compiler, "k", "ab"}, {compiler, "k", "abc"}};
  const std::vector<Built> built = Builder(DiskCache(folder, max_bytes), {}, 1).build(jobs);
  EXPECT_EQ(order, (std::vector<std::string>{"abcd", "abc", "ab"}));
  EXPECT_EQ(built[2].binary.code, "ba");
  EXPECT_EQ(built[3].binary.code, "cba");
}

TEST_F(Cache, CompilesSideBySide) {
  std::promise<void> second_started;
  compiler->meanwhile = [&](const std::string& source) {
    if (source == "second") return second_started.set_value();
    EXPECT_EQ(second_started.get_future().wait_for(60s), std::future_status::ready);
  };
  const std::vector<Job> jobs = {{compiler, "k", "the first"}, {compiler, "k", "second"}};
  EXPECT_EQ(Builder(DiskCache(folder, max_bytes), {}, 2).build(jobs)[1].binary.code, "dnoces");
}

TEST_F(Cache, SixteenThreadsCompileOnce) {
  std::latch all_missed(16);
  compiler->meanwhile = [&](const std::string&) { all_missed.wait(); };
  const Log log = [&](const Event& event) { all_missed.count_down(event.kind == EventKind::cache_miss ? 1 : 0); };
  std::vector<std::future<bool>> threads(16);
  for (auto& thread : threads) thread = std::async(std::launch::async, [&] { return builds("source", log); });
  for (auto& thread : threads) EXPECT_TRUE(thread.get());
  EXPECT_EQ(compiler->compiles, 1);
}

TEST_F(Cache, AFailureIsNotRemembered) {
  compiler->meanwhile = [](const std::string&) { throw Error(ErrorCode::compile_failed, "out of memory"); };
  EXPECT_TRUE(fails_with(ErrorCode::compile_failed, "out of memory", [&] { builds("source"); }));
  EXPECT_TRUE(files().empty());
  compiler->meanwhile = [](const std::string&) {};
  EXPECT_TRUE(builds("source"));
}

TEST_F(Cache, SixteenColdProcessesThatAlsoEvictEachOther) {
  max_bytes = 500'000;
  std::vector<Child> children;
  children.reserve(16);
  for (int child = 0; child < 16; ++child) {
    children.emplace_back([&] {
      for (int i = 0; i < 40; ++i) {
        if (!builds("kernel " + std::to_string(i % 10) + std::string(100'000, '.'))) return false;
      }
      return true;
    });
  }
  for (const Child& child : children) EXPECT_TRUE(child.succeeds());
  EXPECT_LE(files().size(), 4U);
  for (const CacheFile& file : files()) EXPECT_NO_THROW(DiskCache::read(file.path)) << file.path;
}

TEST_F(Cache, AKilledWriterLeavesNoBadEntry) {
  const std::string source = "source" + std::string(1 << 20, '.');
  const CacheEntry entry{DiskCache::key("1", "kernel", source), "kernel", "1", {{source.rbegin(), source.rend()}, ""}};
  const DiskCache cache(folder, max_bytes);
  for (int round = 0; round < 40; ++round) {
    const Child writer([&]() -> bool {
      for (;;) cache.store(entry);
    });
    std::this_thread::sleep_for(round * 317us);
    writer.kill();
    EXPECT_EQ(warnings_of(source), "");
    fs::remove(*folder / (entry.key + ".kernel"));
  }
  write_file(*folder / (entry.key + ".kernel.partial-1"), "cut sh");
  EXPECT_TRUE(cache.prune(0).empty()) << "a writer may still be at work";
  for (const CacheFile& file : files()) fs::last_write_time(file.path, file.used - 1h);
  cache.prune(1 << 30);
  EXPECT_TRUE(fs::is_empty(*folder));
}

TEST_F(Cache, EveryCutAndEveryFlippedBitIsAMiss) {
  ASSERT_TRUE(builds("source"));
  const fs::path path = files().at(0).path;
  const std::string good = read_file(path, 1000);
  std::vector<std::string> damaged = {good + "x"};
  for (std::size_t at = 0; at < good.size(); ++at) {
    damaged.push_back(good.substr(0, at));
    for (int bit = 0; bit < 8; ++bit) damaged.emplace_back(good)[at] ^= 1 << bit;
  }
  for (const std::string& bytes : damaged) {
    std::ofstream(path, std::ios::binary) << bytes;
    ASSERT_TRUE(mentions(warnings_of("source"), "damaged"));
    ASSERT_EQ(read_file(path, 1000), good);
  }
}

TEST_F(Cache, OnlyItsOwnPrivateEntriesAreBelieved) {
  ASSERT_TRUE(builds("other"));
  fs::rename(files().at(0).path, scratch / "other");
  ASSERT_TRUE(builds("source"));
  const fs::path path = files().at(0).path;
  EXPECT_EQ(fs::status(*folder).permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);

  fs::permissions(path, fs::perms::others_write, fs::perm_options::add);
  EXPECT_TRUE(mentions(warnings_of("source"), "another user"));
  fs::rename(scratch / "other", path);
  EXPECT_TRUE(mentions(warnings_of("source"), "another key"));
  fs::remove(path);
  ASSERT_EQ(::mkfifo(path.c_str(), 0600), 0);
  EXPECT_TRUE(mentions(warnings_of("source"), "not a regular file"));
  fs::remove(path);
  fs::create_directory(path);
  EXPECT_TRUE(mentions(warnings_of("source"), "not a regular file"));
}

TEST_F(Cache, AReadOnlyFolderServesWhatItHas) {
  fs::permissions(scratch.path(), fs::perms::all);
  const Child child([&] {
    constexpr uid_t nobody = 65534;  // Permissions do not bind root.
    if (::geteuid() == 0 && ::setuid(nobody) != 0) return false;
    const bool filled = builds("old");
    fs::permissions(*folder, fs::perms::owner_write, fs::perm_options::remove);
    const bool served = builds("old") && compiler->compiles == 1 && mentions(warnings_of("new"), "not cached");
    fs::permissions(*folder, fs::perms::owner_all);
    return filled && served;
  });
  EXPECT_TRUE(child.succeeds());
}

TEST_F(Cache, AFolderWithNoRoomIsLeftClean) {
  const Child child([&] {
    const rlimit no_room{100, 100};
    return ::setrlimit(RLIMIT_FSIZE, &no_room) == 0 && mentions(warnings_of(std::string(999, '.')), "not cached");
  });
  EXPECT_TRUE(child.succeeds());
  EXPECT_TRUE(fs::is_empty(*folder));
}

TEST_F(Cache, AFileInPlaceOfTheFolderIsNotFatal) {
  write_file(*(folder = scratch / "file"), "text");
  EXPECT_TRUE(mentions(warnings_of("source"), "not cached"));
}

TEST_F(Cache, FindsItsFolderOrDoesWithout) {
  folder.reset();
  const ScopedVariable no_own("ATTNJIT_CACHE_DIR", nullptr), no_xdg("XDG_CACHE_HOME", nullptr),
      no_home("HOME", nullptr);
  EXPECT_TRUE(mentions(warnings_of("source"), "no cache folder"));
  const ScopedVariable home("HOME", "/home/me");
  EXPECT_EQ(DiskCache({}, {}).folder(), "/home/me/.cache/attnjit");
  const ScopedVariable xdg("XDG_CACHE_HOME", "/xdg");
  EXPECT_EQ(DiskCache({}, {}).folder(), "/xdg/attnjit");
  const ScopedVariable own("ATTNJIT_CACHE_DIR", "/own"), size("ATTNJIT_CACHE_SIZE", "200 MiB");
  EXPECT_EQ(DiskCache({}, {}).folder(), "/own");
  EXPECT_EQ(DiskCache({}, {}).max_bytes(), 200U << 20);
  for (const char* text : {"", "-1", "1.5G", "99999999999G"}) {
    EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "size is", [&] { parse_byte_count(text, "size"); }));
  }
}

TEST_F(Cache, EvictsTheLeastRecentlyUsedAndNothingForeign) {
  max_bytes = 2500;
  const auto source = [](char letter) { return std::string(1000, letter); };
  const auto age_all = [&] {
    for (const CacheFile& file : files()) fs::last_write_time(file.path, file.used - 1h);
  };
  for (const char letter : {'a', 'b', 'a', 'c'}) {
    ASSERT_TRUE(builds(source(letter)));
    write_file(*folder / "notes.kernel", std::string(5000, '.'));
    age_all();
  }
  EXPECT_EQ(files().size(), 2U);
  EXPECT_TRUE(builds(source('a')) && builds(source('c')));
  EXPECT_EQ(compiler->compiles, 3);
  DiskCache(folder, {}).prune(0);
  EXPECT_TRUE(fs::exists(*folder / "notes.kernel"));
}

TEST_F(Cache, AChildDoesNotWaitForItsParentsCompile) {
  const pid_t parent = ::getpid();
  std::latch started(1), forked(1);
  compiler->meanwhile = [&](const std::string&) {
    if (::getpid() != parent) return;
    started.count_down();
    forked.wait();
  };
  std::future<bool> in_parent = std::async(std::launch::async, [&] { return builds("source"); });
  started.wait();
  EXPECT_TRUE(Child([&] { return builds("source"); }).succeeds());
  forked.count_down();
  EXPECT_TRUE(in_parent.get());
}

}  // namespace
}  // namespace attnjit::test
