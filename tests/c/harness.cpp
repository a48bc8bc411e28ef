#include "c/harness.h"

#include <algorithm>
#include <cstring>

#include "support/refusal.h"
#include "support/rig.h"

namespace attnjit::c_test {

testing::AssertionResult ok(attnjit_status status) {
  return status == ATTNJIT_OK ? testing::AssertionSuccess() : testing::AssertionFailure() << attnjit_last_error();
}

testing::AssertionResult refused(attnjit_status status, std::string_view part, attnjit_status expected) {
  if (status == expected) return test::mentions(attnjit_last_error(), part);
  return testing::AssertionFailure() << "the status is " << status << "; the last error: " << attnjit_last_error();
}

void call_wrongly_then_rightly(const Arguments& right,
                               const std::function<attnjit_status(const Arguments&)>& function) {
  const auto expect_refusal = [&](std::size_t index, const void* replacement, std::string_view part) {
    Arguments wrong = right;
    wrong[index].value = reinterpret_cast<std::uintptr_t>(replacement);
    std::vector<std::span<char>> outputs;
    for (const Argument& each : wrong) {
      if (each.value != 0) std::ranges::fill(outputs.emplace_back(each.as<char*>(), each.output_bytes), 'x');
    }
    EXPECT_TRUE(refused(function(wrong), part)) << "argument " << index;
    for (const std::span<char> output : outputs) {
      EXPECT_EQ(std::ranges::count(output, 0), std::ssize(output)) << "an output is left by " << attnjit_last_error();
    }
  };
  for (std::size_t index = 0; index < right.size(); ++index) {
    const Argument& argument = right[index];
    if (!argument.is_pointer || argument.value == 0) continue;
    expect_refusal(index, nullptr, "is null");
    if (!argument.has_size) continue;
    const auto* words = argument.as<const std::size_t*>();
    std::vector<std::size_t> copy(words, words + words[0] / sizeof *words);
    copy.push_back(1);
    for (const std::size_t size : {std::size_t{0}, sizeof words, words[0] + 1, SIZE_MAX - 7}) {
      copy[0] = size;
      expect_refusal(index, copy.data(), "struct_size is");
    }
    copy[0] = words[0] + sizeof *words;
    if (argument.is_const) expect_refusal(index, copy.data(), "a newer header");
  }
  if (function(right) != ATTNJIT_OK) throw std::runtime_error(attnjit_last_error());
}

CPlanner make_planner(attnjit_planner_options options) {
  const std::optional<std::filesystem::path> cache = test::planner_options().cache_dir;
  options.struct_size = sizeof options;
  if (options.cache_dir == nullptr && cache) options.cache_dir = cache->c_str();
  return get<CPlanner>(attnjit_planner_create, &options);
}

CPlan make_plan(const attnjit_planner* planner, const char* spec, attnjit_operation operation, attnjit_arch arch) {
  return get<CPlan>(attnjit_planner_plan, planner, spec, operation, arch);
}

CDispatch load(const attnjit_planner* planner, const char* spec, attnjit_operation operation) {
  return get<CDispatch>(attnjit_planner_load, planner, make_plan(planner, spec, operation));
}

}  // namespace attnjit::c_test
