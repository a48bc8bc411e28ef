// Where kernel tests run: on the GPU if there is one, else in the emulator. docs/emulator.md lists the settings.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "attnjit/planner.h"
#include "runtime/device.h"

namespace attnjit::test {

struct Settings {
  std::optional<Arch> gpu{};  ///< Nothing if there is none, or with `ATTNJIT_TEST_EMULATE=1`.
  bool small = false;         ///< `ATTNJIT_TEST_SMALL=1`: the emulator's cases and sizes on the GPU, for sanitizers.
  bool slow = false;          ///< `ATTNJIT_TEST_SLOW=1`: every named case, as CI runs them.
  bool all = false;           ///< `ATTNJIT_TEST_ALL=1`: also every point of the grids, and more drawn specs.
  std::uint64_t seed = 0;     ///< `ATTNJIT_TEST_SEED`, for the emulator's interleaving and for drawn cases.

  bool large() const { return gpu && !small; }
  /// Whether to run the cases that take long in the emulator.
  bool runs_slow_cases() const { return large() || slow; }
};

const Settings& settings();

/// Planner options whose cache is beside the test program, unless `ATTNJIT_CACHE_DIR` names another.
PlannerOptions planner_options();

/// A device that runs plans for one target: the GPU if it can, else a new emulator.
class Rig {
 public:
  /// `name` stands in error messages. `seed` and `sms` are the emulator's.
  explicit Rig(Arch target, const std::string& name = "a test", std::uint64_t seed = settings().seed, int sms = 4);

  Dispatch load(const Spec& spec, Operation operation = Operation::attention) const;
  /// Whether a test should use its larger sizes.
  bool large() const { return on_gpu && !settings().small; }
  /// Keeps other tests off the GPU. Launches that belong together need this, since all share the default stream.
  [[nodiscard]] std::unique_lock<std::recursive_mutex> exclusive() const;

  Arch arch;
  bool on_gpu;
  std::shared_ptr<detail::Device> device;
  Planner planner;
};

enum class Families { hopper, portable, both };

/// Registers concurrent tests named `suite.name/hopper` and `suite.name/portable`. Returns true.
bool add_device_test(const std::string& suite, const std::string& name, const std::function<void(const Rig&)>& body,
                     Families families = Families::both);

}  // namespace attnjit::test

/// Like TEST, once for each kernel family. The body sees `rig`.
#define DEVICE_TEST(suite, name)                                                                       \
  void suite##_##name(const ::attnjit::test::Rig& rig);                                                \
  const bool suite##_##name##_added = ::attnjit::test::add_device_test(#suite, #name, suite##_##name); \
  void suite##_##name(const ::attnjit::test::Rig& rig)
