#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "bench/workload.h"
#include "reference/attend.h"
#include "reference/generate.h"

namespace attnjit::bench {

/// `count` requests of equal lengths.
struct RequestGroup {
  int count = 0;
  int q_len = 0;
  int kv_len = 0;
};

/// Reads "COUNTxQ_LENxKV_LEN,...".
std::vector<RequestGroup> parse_requests(std::string_view text);
std::vector<reference::Lengths> lengths_of(const std::vector<RequestGroup>& groups);

/// The cache is NHD with shuffled pages, and a custom mask holds the causal rule. `twins` stand for the spec's hooks in
/// the reference; without them a spec with hooks is timed but not checked.
Workload attention_workload(std::string name, const Spec& spec, const std::vector<RequestGroup>& requests,
                            const reference::Hooks& twins = {});

}  // namespace attnjit::bench
