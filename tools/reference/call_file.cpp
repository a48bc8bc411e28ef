#include "reference/call_file.h"

#include <algorithm>
#include <utility>

#include "reference/problem_file.h"
#include "runtime/debug/dump.h"
#include "support/fail.h"
#include "support/text.h"

namespace attnjit::reference {
namespace {

std::optional<int> number_in(const Metadata& metadata, const std::string& key) {
  const auto found = metadata.find(key);
  if (found == metadata.end()) return std::nullopt;
  const std::string& text = found->second;
  const std::optional<int> number = detail::parse_number<int>(text);
  if (!number) {
    detail::refuse("the file's metadata has {} for {}; expected a whole number", detail::quote(text), key);
  }
  return number;
}

Capacity capacity_for(const Problem& problem, const Metadata& metadata) {
  Capacity capacity = problem.capacity;
  const std::optional<int> requests = number_in(metadata, "capacity.requests");
  capacity.requests = requests.value_or(capacity.requests);
  capacity.query_tokens = number_in(metadata, "capacity.query_tokens").value_or(capacity.query_tokens);
  for (const auto& [key, field] : detail::optional_capacity_fields) capacity.*field = number_in(metadata, key);
  if (!requests) capacity.prefill_keys = prefill_keys(problem);
  return capacity;
}

void check_output(const char* name, const Tensor& given, const Tensor& like) {
  if (!given || (given.dtype == like.dtype && shape_of(given) == shape_of(like))) return;
  detail::refuse("{} is {}; expected {}", name, describe(given), describe(like));
}

}  // namespace

Call read_call(const Spec& spec, const std::filesystem::path& path, CacheLayout layout) {
  HostMemory memory;
  TensorMapping tensors = read_safetensors(path, memory);
  const auto take = [&](const std::string& name) {
    const auto node = is_hook_input(spec, tensors, name) ? TensorMapping::node_type() : tensors.extract(name);
    return node ? node.mapped() : Tensor();
  };
  const Tensor out = take("out"), lse = out ? take("lse") : Tensor();
  take("page_ids");
  take("v_page_ids");

  Call call{problem_from(spec, std::move(tensors), memory, layout)};
  Problem& problem = call.problem;
  const Metadata metadata = read_metadata(path);
  problem.capacity = capacity_for(problem, metadata);
  problem.args.zero_padding = number_in(metadata, "zero_padding") != 0;
  check_output("out", out, problem.args.out);
  check_output("lse", lse, problem.args.lse);
  if (out) call.dumped = {.out = out, .lse = lse, .memory = std::move(memory), .started_as_poison = false};
  return call;
}

}  // namespace attnjit::reference
