#include "attnjit/plan.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "plan/make_plan.h"
#include "plan/meaning.h"
#include "plan/target.h"
#include "support/fail.h"

namespace attnjit {
namespace {

constexpr std::array<std::string_view, 8> operation_names{"attention",  "merge",      "append", "mla_append",
                                                          "mla_gather", "mla_expand", "check",  "select"};

std::size_t index_of(const char* what, std::span<const std::string_view> names, std::string_view text) {
  const auto same = [](unsigned char a, unsigned char b) { return std::tolower(a) == b; };
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (std::ranges::equal(text, names[i], same)) return i;
  }
  detail::refuse("{} is \"{:.40}\"; accepted: {}", what, text, fmt::join(names, ", "));
}

}  // namespace

std::string_view name(Arch arch) { return detail::target_of(arch).name; }
std::string_view name(Operation operation) { return operation_names.at(static_cast<std::size_t>(operation)); }

Arch parse_arch(std::string_view text) {
  std::vector<std::string_view> names;
  for (const detail::Target& target : detail::targets()) names.push_back(target.name);
  return detail::targets()[index_of("arch", names, text)].arch;
}

Operation parse_operation(std::string_view text) {
  return static_cast<Operation>(index_of("operation", operation_names, text));
}

const Spec& Plan::spec() const { return data_->spec; }
Operation Plan::operation() const { return data_->operation; }
Arch Plan::arch() const { return data_->arch; }
const std::vector<Kernel>& Plan::kernels() const { return data_->kernels; }

std::string Plan::explain() const {
  std::string text =
      formatted("{}\n{} on {}\n", detail::meaning_of(spec(), operation()), name(operation()), name(arch()));
  for (const Kernel& kernel : kernels()) {
    text += formatted("\n{}: {}\n  {} threads, {} bytes of shared memory\n", kernel.name, kernel.purpose,
                      kernel.threads, kernel.shared_bytes);
    for (const Choice& choice : kernel.choices) {
      text += formatted("  {:<36} {}\n", choice.name + " = " + choice.value, choice.reason);
    }
  }
  return text;
}

}  // namespace attnjit
