#include "attnjit/plan.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "plan/make_plan.h"
#include "support/fail.h"

namespace attnjit {
namespace {

constexpr std::array<std::string_view, 6> arch_names{"sm_80", "sm_86", "sm_89", "sm_90a", "sm_100", "sm_120"};
constexpr std::array<std::string_view, 7> operation_names{"attention",  "merge",      "append", "mla_append",
                                                          "mla_gather", "mla_expand", "check"};

template <class Enum, std::size_t N>
Enum parse(const char* what, const std::array<std::string_view, N>& names, std::string_view text) {
  const auto same = [](unsigned char a, unsigned char b) { return std::tolower(a) == b; };
  for (std::size_t i = 0; i < N; ++i) {
    if (std::ranges::equal(text, names[i], same)) return static_cast<Enum>(i);
  }
  detail::refuse("{} is \"{:.40}\"; accepted: {}", what, text, fmt::join(names, ", "));
}

}  // namespace

std::string_view name(Arch arch) { return arch_names.at(static_cast<std::size_t>(arch)); }
std::string_view name(Operation operation) { return operation_names.at(static_cast<std::size_t>(operation)); }
Arch parse_arch(std::string_view text) { return parse<Arch>("arch", arch_names, text); }
Operation parse_operation(std::string_view text) { return parse<Operation>("operation", operation_names, text); }

const Spec& Plan::spec() const { return data_->spec; }
Operation Plan::operation() const { return data_->operation; }
Arch Plan::arch() const { return data_->arch; }
const std::vector<Kernel>& Plan::kernels() const { return data_->kernels; }

std::string Plan::explain() const {
  std::string text = formatted("{} on {}\n", name(operation()), name(arch()));
  for (const Kernel& kernel : kernels()) {
    text += formatted("\n{}: {}\n  {} threads, {} bytes of shared memory\n", kernel.name, kernel.purpose,
                      kernel.threads, kernel.shared_bytes);
    for (const Choice& choice : kernel.choices) {
      text += formatted("  {:<28} {}\n", choice.name + " = " + choice.value, choice.reason);
    }
  }
  return text;
}

}  // namespace attnjit
