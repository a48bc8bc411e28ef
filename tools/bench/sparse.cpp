#include "bench/sparse.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "reference/numbers.h"
#include "reference/random.h"
#include "support/formatted.h"

namespace attnjit::bench {
namespace {

using namespace reference;

/// The check is of the last query: no key that its list lacks may score clearly above one that it has.
class IndexerTrial final : public Trial {
 public:
  IndexerTrial(const std::shared_ptr<detail::Device>& device, DeviceData& data, const Spec& spec, RequestGroup group)
      : spec_(spec),
        group_(group),
        problem_(generate(spec.index_cache(), lengths_of({group}), {.lse = false, .fill = false})),
        memory_(device),
        batch_(problem_.batch) {
    AttentionArgs none;
    for_each_tensor(batch_, none,
                    [&](const std::string&, Tensor& tensor) { tensor = memory_.upload(problem_.memory, tensor); });
    std::uint64_t seeds = 0;
    const auto draw = [&](DType dtype, const Shape& shape, const Noise& noise) {
      return data.draw(memory_, dtype, shape, noise, ++seeds);
    };
    const Noise &codes = Noise::normal(DType::fp8_e4m3, 1), &scales = Noise::block_scales(DType::f32, 1);
    for (int set = 0; set < work().input_sets(); ++set) {
      sets_.push_back({.q = draw(DType::fp8_e4m3, shape_of(problem_.args.q), codes),
                       .weights = draw(DType::f32, {tokens(), spec.indexer->heads}, Noise::normal(DType::bf16, 1)),
                       .k = draw(DType::fp8_e4m3, shape_of(problem_.args.k), codes),
                       .k_block_scales = draw(DType::f32, shape_of(problem_.args.k_block_scales), scales),
                       .selected = new_tensor(memory_, DType::int32, {tokens(), 1, spec.select->count})});
    }
  }

  Work work() const override {
    const Indexer& indexer = *spec_.indexer;
    const double pairs = 1.0 * tokens() * (group_.kv_len - (group_.q_len - 1) / 2.0);
    return {.flops = 2 * pairs * indexer.heads * indexer.head_dim,
            .bytes = 1.0 * group_.count * group_.kv_len * (indexer.head_dim + 4) +
                     1.0 * tokens() * (indexer.heads * (indexer.head_dim + 4) + 4 * spec_.select->count)};
  }

  Call prepare(const Dispatch& kernels) override {
    const int max_keys = static_cast<int>(batch_.page_table.shape[1]) * spec_.page_size;
    const auto bytes = static_cast<std::int64_t>(kernels.select_workspace_bytes(tokens(), max_keys));
    return [this, kernels, workspace = new_tensor(memory_, DType::uint8, {bytes})](int set, Stream stream) {
      SelectArgs args = sets_[set];
      args.workspace = workspace;
      kernels.select(batch_, args, stream);
    };
  }

  std::optional<Verdict> check(const Call& call) override {
    memory_.poison(sets_[0].selected.data);
    call(0, nullptr);
    std::vector<double> left = last_scores();
    const auto [lowest, highest] = std::ranges::minmax(left);
    double worst_pick = highest;
    for (const double key : download(sets_[0].selected.select(0, tokens() - 1))) {
      if (key < 0 || key >= group_.kv_len) return Verdict{.fault = "a list has a bad key", .worst_row_error = INFINITY};
      worst_pick = std::min(worst_pick, std::exchange(left[static_cast<std::size_t>(key)], lowest));
    }
    const double error = std::max(std::ranges::max(left) - worst_pick, 0.0) / (highest - lowest);
    return Verdict{.fault = error > 1e-3 ? "a list lacks a better key" : "", .worst_row_error = error};
  }

 private:
  int tokens() const { return group_.count * group_.q_len; }

  std::vector<double> download(const Tensor& dense) const {
    std::vector<std::byte> stored(dense.elements() * element_bytes(dense.dtype));
    memory_.device().download(stored.data(), dense.data, stored.size(), nullptr);
    std::vector<double> all(dense.elements());
    decode(dense.dtype, stored.data(), all);
    return all;
  }

  std::vector<double> last_scores() const {
    const SelectArgs& args = sets_[0];
    const Request request(problem_.spec, problem_.batch, group_.count - 1);
    const std::vector<double> q = download(args.q.select(0, tokens() - 1));
    const std::vector<double> weights = download(args.weights.select(0, tokens() - 1));
    const std::size_t dim = spec_.indexer->head_dim;
    std::vector<double> scores;
    for (int first = 0; first < request.kv_len; first += spec_.page_size) {
      const std::vector<double> k = download(args.k.select(0, request.page(first)));
      const std::vector<double> scales = download(args.k_block_scales.select(0, request.page(first)));
      for (int row = 0; row < std::min(spec_.page_size, request.kv_len - first); ++row) {
        const std::span key(&k[row * dim], dim);
        double& score = scores.emplace_back();
        for (std::size_t head = 0; head < weights.size(); ++head) {
          const double dot = std::inner_product(key.begin(), key.end(), &q[head * dim], 0.0);
          score += scales[row] * weights[head] * std::max(dot, 0.0);
        }
      }
    }
    return scores;
  }

  Spec spec_;
  RequestGroup group_;
  Problem problem_;
  DeviceMemory memory_;
  Batch batch_;
  std::vector<SelectArgs> sets_;
};

/// Every list is full. It has one unit from each of `count` equal parts of the keys.
Workload listed(std::string name, const std::string& keys, RequestGroup requests) {
  const Spec spec = Spec::from_json(R"({"mask": "none", )" + keys + "}");
  const int count = spec.select->count, part = requests.kv_len / spec.select->unit / count;
  const auto entries_of = [=](int request, int query, int list) {
    Random random(random_bits(random_bits(request, query), list));
    std::vector<int> entries = random.permutation(count);
    for (int& entry : entries) entry = entry * part + random.below(part);
    return entries;
  };
  return attention_workload(std::move(name), spec, {requests}, {.entries_of = entries_of});
}

std::string latent(int heads, const char* more = "") {
  return formatted(R"("heads": {}, "kv_heads": 1, "head_dim": 576, "v_head_dim": 512, "shared_kv": true,
                      "page_size": 64, "select": {{"count": 2048}}{})",
                   heads, more);
}

}  // namespace

Workload indexer_workload(std::string name, const Spec& spec, RequestGroup requests) {
  return {.name = std::move(name),
          .spec = spec,
          .operation = Operation::select,
          .set_up = [=](const std::shared_ptr<detail::Device>& device,
                        DeviceData& data) { return std::make_unique<IndexerTrial>(device, data, spec, requests); },
          .requests = lengths_of({requests})};
}

std::vector<Workload> sparse_workloads() {
  constexpr const char* records = R"(, "kv_dtype": "fp8_e4m3", "kv_scales": {"block": 128, "tail": 64})";
  std::vector<Workload> all;
  for (const int heads : {128, 64, 16}) {
    all.push_back(listed(formatted("sparse-prefill-{}", heads), latent(heads), {1, 4096, 8192}));
    all.push_back(listed(formatted("sparse-prefill-{}-long", heads), latent(heads), {1, 4096, 32768}));
    all.push_back(listed(formatted("sparse-decode-{}", heads), latent(heads, records), {128, 2, 32768}));
    all.push_back(listed(formatted("sparse-decode-{}-small", heads), latent(heads, records), {64, 1, 32768}));
  }
  all.push_back(listed("sparse-units-4", R"("heads": 24, "kv_heads": 2, "head_dim": 256, "page_size": 16,
                                            "select": {"count": 512, "unit": 4})",
                       {128, 1, 8192}));
  all.push_back(listed("sparse-units-128", R"("heads": 64, "kv_heads": 4, "head_dim": 128, "page_size": 128,
                                              "select": {"count": 16, "unit": 128, "per": "kv_head"})",
                       {128, 1, 8192}));
  const Spec indexed = Spec::from_json("{" + latent(128, R"(, "indexer": {"heads": 64, "dtype": "fp8_e4m3"})") + "}");
  all.push_back(indexer_workload("index-prefill", indexed, {1, 4096, 65536}));
  all.push_back(indexer_workload("index-decode", indexed, {128, 1, 32768}));
  return all;
}

}  // namespace attnjit::bench
