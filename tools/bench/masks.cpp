#include "bench/masks.h"

#include <array>
#include <span>
#include <string>

#include "bench/attention.h"
#include "reference/random.h"

namespace attnjit::bench {
namespace {

using reference::KeyRange;
using reference::Site;

constexpr std::array documents{1530, 210, 890, 1204, 96, 655, 377, 1011, 540, 768, 301, 610};
constexpr std::array prompts{2048, 311, 1460, 702, 1105, 128, 1777, 893};
constexpr int padded_length = 2048;
constexpr int block = 128, blocks = 128, listed_blocks = 13;

/// Llama 3 8B's heads over contiguous keys.
Workload contiguous(const char* name, const std::string& keys, const std::vector<RequestGroup>& requests,
                    const WorkloadInputs& mask = {}) {
  const Spec spec = Spec::from_json(R"({"heads": 32, "kv_heads": 8, "head_dim": 128, )" + keys + "}");
  return attention_workload(name, spec, requests, mask);
}

std::vector<RequestGroup> one_prompt(int tokens) { return {{1, tokens, tokens}}; }

std::vector<RequestGroup> prompts_of(std::span<const int> lengths) {
  std::vector<RequestGroup> requests;
  for (const int length : lengths) requests.push_back({1, length, length});
  return requests;
}

/// A mask_mod is timed with one survey for all runs, and with one in each.
void add_both(std::vector<Workload>& all, const std::string& name, const std::string& keys, int tokens,
              WorkloadInputs mask) {
  all.push_back(contiguous(name.c_str(), keys, one_prompt(tokens), mask));
  mask.surveys_each_run = true;
  all.push_back(contiguous((name + "-survey").c_str(), keys, one_prompt(tokens), mask));
}

void add_documents(std::vector<Workload>& all) {
  std::vector<int> starts;  // of each token's document
  double pairs = 0;
  for (const int length : documents) {
    starts.insert(starts.end(), length, static_cast<int>(starts.size()));
    pairs += 1.0 * length * length;
  }
  const int tokens = static_cast<int>(starts.size());
  all.push_back(contiguous("mask-documents-ragged", R"("mask": "causal")", prompts_of(documents)));
  all.push_back(
      contiguous("mask-documents", R"("mask": {"range": true})", one_prompt(tokens), {.range_of = [=](int, int query) {
                   return KeyRange{starts[query], tokens};
                 }}));
  add_both(all, "mask-documents-mod",
           R"("mask_mod": "document[q_pos] == document[kv_pos]", "tensors": {"document": "int32"})", tokens,
           {.twins = {.mask_mod = [=](const Site& at) { return starts[at.q_pos] == starts[at.kv_pos]; }},
            .share = pairs / tokens / tokens,
            .table = starts});
}

void add_blocks(std::vector<Workload>& all) {
  reference::Random random(0);
  std::vector<std::vector<int>> lists;
  std::vector<int> shown(std::size_t{blocks} * blocks);
  for (int row = 0; row < blocks; ++row) {
    std::vector<int>& list = lists.emplace_back(random.permutation(blocks));
    list.resize(listed_blocks);
    for (const int column : list) shown[row * blocks + column] = 1;
  }
  add_both(all, "mask-blocks", R"("mask": "none", "select": {"count": 128, "unit": 128, "queries": 128})",
           blocks * block, {.entries_of = [=](int, int row, int) { return lists[row]; }});
  add_both(
      all, "mask-blocks-mod",
      R"("mask": "none", "mask_mod": "shown[q_pos / 128 * 128 + kv_pos / 128] != 0", "tensors": {"shown": "int32"})",
      blocks * block,
      {.twins = {.mask_mod = [=](const Site& at) { return shown[at.q_pos / block * blocks + at.kv_pos / block] != 0; }},
       .share = 1.0 * listed_blocks / blocks,
       .table = shown});
}

}  // namespace

std::vector<Workload> mask_workloads() {
  std::vector<Workload> all;
  add_documents(all);
  add_blocks(all);
  all.push_back(
      contiguous("mask-window", R"("mask": {"causal": false, "window": 65, "window_right": 64})", one_prompt(16384)));
  all.push_back(contiguous("mask-padded-ragged", R"("mask": "causal")", prompts_of(prompts)));
  all.push_back(contiguous("mask-padded", R"("mask": {"range": true})",
                           {{prompts.size(), padded_length, padded_length}}, {.range_of = [](int request, int) {
                             return KeyRange{padded_length - prompts[request], padded_length};
                           }}));
  all.push_back(contiguous("mask-bias", R"("mask": "none", "bias": "bf16")", one_prompt(4096)));
  return all;
}

}  // namespace attnjit::bench
