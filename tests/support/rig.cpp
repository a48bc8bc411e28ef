#include "support/rig.h"

#include <cstdlib>

#include "emulator/emulator.h"
#include "runtime/cuda_device.h"
#include "support/concurrent.h"
#include "support/formatted.h"
#include "support/shared_gpu.h"

namespace attnjit::test {
namespace {

std::uint64_t number_in(const char* variable) {
  const char* text = std::getenv(variable);
  return text == nullptr || *text == '\0' ? 0 : std::stoull(text);
}

// Hopper has the instructions and the shared memory of every portable target.
bool gpu_runs(Arch target) { return settings().gpu == target || settings().gpu == Arch::sm_90a; }

Arch portable_target() { return settings().gpu && settings().gpu != Arch::sm_90a ? *settings().gpu : Arch::sm_80; }

PlannerOptions options_for(Arch arch, std::shared_ptr<detail::Device> device) {
  PlannerOptions options = planner_options();
  options.arch = arch;
  options.device = std::move(device);
  return options;
}

}  // namespace

const Settings& settings() {
  static const Settings read{.gpu = number_in("ATTNJIT_TEST_EMULATE") != 0 ? std::nullopt : detail::installed_arch(),
                             .small = number_in("ATTNJIT_TEST_SMALL") != 0,
                             .slow = number_in("ATTNJIT_TEST_SLOW") != 0 || number_in("ATTNJIT_TEST_ALL") != 0,
                             .all = number_in("ATTNJIT_TEST_ALL") != 0,
                             .seed = number_in("ATTNJIT_TEST_SEED")};
  return read;
}

PlannerOptions planner_options() {
  if (std::getenv("ATTNJIT_CACHE_DIR") != nullptr) return {};
  return {.cache_dir = std::filesystem::read_symlink("/proc/self/exe").parent_path() / "kernel-cache"};
}

Rig::Rig(Arch target, const std::string& name, std::uint64_t seed, int sms)
    : arch(target),
      on_gpu(gpu_runs(target)),
      device(on_gpu ? open_shared_gpu(name) : emulator::make_device({.arch = target, .sms = sms, .seed = seed})),
      planner(options_for(target, device)) {}

Dispatch Rig::load(const Spec& spec, Operation operation) const { return planner.load(planner.plan(spec, operation)); }

std::unique_lock<std::recursive_mutex> Rig::exclusive() const {
  return on_gpu ? std::unique_lock(gpu_mutex()) : std::unique_lock<std::recursive_mutex>();
}

bool add_device_test(const std::string& suite, const std::string& name, const std::function<void(const Rig&)>& body,
                     Families families) {
  for (const Families family : {Families::hopper, Families::portable}) {
    if (families != family && families != Families::both) continue;
    const bool hopper = family == Families::hopper;
    const std::string full_name = name + (hopper ? "/hopper" : "/portable");
    add_concurrent_test(suite, full_name, [=] {
      body(Rig(hopper ? Arch::sm_90a : portable_target(), formatted("{}.{}", suite, full_name)));
    });
  }
  return true;
}

}  // namespace attnjit::test
