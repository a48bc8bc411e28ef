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
  int shared_keys = 0;  ///< Their first keys, which lie on the same pages.
};

/// Reads "COUNTxQ_LENxKV_LEN[xSHARED],...".
std::vector<RequestGroup> parse_requests(std::string_view text);
std::vector<reference::Lengths> lengths_of(const std::vector<RequestGroup>& groups);

/// What a workload needs besides the spec.
struct WorkloadInputs {
  reference::Hooks twins{};  ///< Without those of the spec's hooks, the result is only scanned for NaN.
  double share = 1;          ///< Of the other rules' pairs, how many a custom mask or `mask_mod` leaves.
  std::vector<int> table{};  ///< The one tensor of `mask_mod`.
  decltype(reference::ProblemOptions::range_of) range_of{};
  decltype(reference::ProblemOptions::entries_of) entries_of{};
  bool surveys_each_run = false;  ///< Otherwise the survey is made once, and is not timed.
  double deviation = 1;           ///< Of the logits.
};

/// The cache is NHD with shuffled pages, and a custom mask holds the causal rule.
Workload attention_workload(std::string name, const Spec& spec, const std::vector<RequestGroup>& requests,
                            const WorkloadInputs& inputs = {});

}  // namespace attnjit::bench
