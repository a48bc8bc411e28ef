// Has strings of its own ABI beside those of the library, which plans, loads and fails for it.
#include <attnjit/c_emulator.h>

#include <cstdio>
#include <cstdlib>
#include <string>

static_assert(__cplusplus == 201703, "attnjit::c must not raise the standard");

namespace {

void expect(bool holds) {
  if (holds) return;
  std::fprintf(stderr, "last error: %s\n", attnjit_last_error());
  std::exit(1);
}

bool mentions(const std::string& text, const char* part) { return text.find(part) != std::string::npos; }

}  // namespace

int main() {
  attnjit_emulator_options gpu{sizeof gpu, ATTNJIT_ARCH_SM_80, -1, 0};
  attnjit_emulator* emulator = nullptr;
  expect(attnjit_emulator_create(&gpu, &emulator) != ATTNJIT_OK && mentions(attnjit_last_error(), "sms is -1"));
  gpu.sms = 0;
  expect(attnjit_emulator_create(&gpu, &emulator) == ATTNJIT_OK);

  std::string log;
  attnjit_planner_options options{};
  options.struct_size = sizeof options;
  options.log = [](const attnjit_event* event, void* text) { static_cast<std::string*>(text)->append(event->message); };
  options.log_context = &log;
  attnjit_planner* planner = nullptr;
  expect(attnjit_emulator_device(emulator, &options.device) == ATTNJIT_OK);
  expect(attnjit_planner_create(&options, &planner) == ATTNJIT_OK);

  attnjit_plan* plan = nullptr;
  const auto plan_merge = [&](const std::string& spec) {
    return attnjit_planner_plan(planner, spec.c_str(), ATTNJIT_OPERATION_MERGE, ATTNJIT_ARCH_DEFAULT, &plan);
  };
  expect(plan_merge("{}") == ATTNJIT_ERROR_INVALID_SPEC && mentions(attnjit_last_error(), "heads"));
  expect(plan_merge(R"({"heads": 1, "head_dim": 8})") == ATTNJIT_OK);
  attnjit_dispatch* merger = nullptr;
  expect(attnjit_planner_load(planner, plan, &merger) == ATTNJIT_OK && mentions(log, "loaded"));

  attnjit_dispatch_destroy(merger);
  attnjit_plan_destroy(plan);
  attnjit_planner_destroy(planner);
  attnjit_emulator_destroy(emulator);
}
