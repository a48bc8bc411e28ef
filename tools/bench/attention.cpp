#include "bench/attention.h"

#include <algorithm>
#include <utility>

#include "reference/numbers.h"
#include "spec/limits.h"
#include "spec/storage.h"
#include "support/fail.h"
#include "support/text.h"

namespace attnjit::bench {
namespace {

using namespace reference;
using detail::refuse;
namespace limits = detail::limits;

constexpr std::int64_t max_total_keys = std::int64_t{1} << 28;

/// The keys of query `i` by the built-in masks, and by the first head's list.
double visible_pairs(const Spec& spec, const Request& request, int i) {
  double pairs = 0;
  for (const KeyRange range : request.visible_keys(i)) {
    if (!spec.select) {
      pairs += range.end - range.begin;
      continue;
    }
    const int unit = spec.select->unit;
    for (const int entry : request.entries(i, 0)) {
      pairs += std::max(0, std::min(range.end, (entry + 1) * unit) - std::max(range.begin, entry * unit));
    }
  }
  return pairs;
}

Work work_of(const Problem& problem, const std::vector<Lengths>& requests, double share) {
  const Spec& spec = problem.spec;
  double queries = 0;
  double keys = 0;
  double pairs = 0;
  for (const Request& request : live_requests(problem)) {
    queries += request.q_len;
    double seen = 0, visible = 0;
    for (const KeyRange range : request.seen_keys()) seen += range.end - range.begin;
    for (int i = 0; i < request.q_len; ++i) visible += visible_pairs(spec, request, i);
    seen = std::max(0.0, seen - requests[request.index].shared_keys);
    keys += std::min(seen, visible);  // Heads with lists of their own do not read each other's keys.
    pairs += share * visible;
  }
  const int v_dim = *spec.v_head_dim;
  const double key_bits = 8.0 * *spec.kv_heads * detail::key_bytes(spec);
  const double query_bits = spec.heads * (spec.head_dim * bits(spec.dtype) + v_dim * bits(*spec.out_dtype));
  const double bias_bits = spec.bias ? pairs * spec.heads * bits(*spec.bias) : 0;
  return {.flops = 2 * pairs * spec.heads * (spec.head_dim + v_dim),
          .bytes = (queries * query_bits + keys * key_bits + bias_bits) / 8};
}

/// Clears the bits of the keys that come after their query.
void make_mask_causal(const Problem& problem) {
  for (const Request& request : live_requests(problem)) {
    const std::int64_t width = problem.spec.mask.custom == CustomMask::tail ? request.q_len : request.kv_len;
    std::byte* bits = address(problem.args.mask_bits, {}) + get_int(problem.args.mask_indptr, {request.index});
    for (int i = 0; i < request.q_len; ++i) {
      const std::int64_t end = (i + 1) * width;
      for (std::int64_t bit = end - std::min<std::int64_t>(width, request.q_len - 1 - i); bit < end;) {
        const bool whole_byte = bit % 8 == 0 && bit + 8 <= end;
        bits[bit / 8] &= whole_byte ? std::byte{0} : ~std::byte(1 << bit % 8);
        bit += whole_byte ? 8 : 1;
      }
    }
  }
}

/// One batch and schedule, with several sets of Q, K, V and `out`, as a model's layers have.
class AttentionTrial final : public Trial {
 public:
  AttentionTrial(const std::shared_ptr<detail::Device>& device, DeviceData& data, const Spec& spec,
                 const std::vector<Lengths>& requests, const WorkloadInputs& inputs)
      : options_(options_for(inputs)),
        surveys_each_run_(inputs.surveys_each_run),
        problem_(generate(spec, requests, options_)),
        work_(work_of(problem_, requests, inputs.share)),
        data_(data),
        memory_(device),
        batch_(problem_.batch) {
    if (problem_.args.mask_bits) make_mask_causal(problem_);
    if (!spec.tensors.empty()) problem_.args.tensors = {{spec.tensors[0].name, problem_.memory.ints(inputs.table)}};
    problem_.capacity.max_q_len = 1;
    problem_.capacity.prefill_keys = prefill_keys(problem_);
    for (const Lengths& lengths : requests)
      problem_.capacity.max_q_len = std::max(*problem_.capacity.max_q_len, lengths.q_len);

    for (int set = 0; set < work_.input_sets(); ++set) add_input_set();
    Hooks twins = inputs.twins;
    if (spec.score_mod.empty() != bool{twins.score_mod} && spec.mask_mod.empty() != bool{twins.mask_mod}) {
      twins.fetch = [&](const std::byte* from, std::span<std::byte> to) { recompute(from, to); };
      expected_ = attend_rows(problem_, sample_rows(problem_), twins);
    }
  }

  Work work() const override { return work_; }

  Call prepare(const Dispatch& kernels) override {
    const std::size_t bytes = kernels.workspace_bytes(problem_.capacity);
    Schedule step = kernels.schedule(batch_, problem_.capacity, {memory_.allocate_poisoned(bytes), bytes});
    const AttentionArgs& args = sets_[0];
    if (!surveys_each_run_) {
      step = kernels.survey(step, {args.mask_bits, args.mask_indptr, args.selected, args.selected_lens, args.tensors});
    }
    return [this, kernels, step](int set, Stream stream) { kernels.run(step, sets_[set], stream); };
  }

  std::optional<Verdict> check(const Call& call) override {
    const Tensor& out = sets_[0].out;
    memory_.poison(out.data);
    call(0, nullptr);
    if (!data_.all_finite(out)) return Verdict{.fault = "out holds NaN or infinity", .worst_row_error = INFINITY};
    if (!expected_) return std::nullopt;

    const Result result{.out = problem_.args.out};
    const std::size_t row_bytes = out.shape[2] * element_bytes(out.dtype);
    for (const Row& row : expected_->rows) {
      const Request request(problem_.spec, problem_.batch, row.request);
      memory_.device().download(address(request.rows(result.out), {row.query, row.head}),
                                address(request.rows(out), {row.query, row.head}), row_bytes, nullptr);
    }
    return compare(problem_, result, *expected_, row_tolerance(problem_.spec));
  }

 private:
  static ProblemOptions options_for(const WorkloadInputs& inputs) {
    return {.lse = false,
            .mask_density = 1,
            .q_gain = inputs.deviation,
            .fill = false,
            .list_lens = bool{inputs.entries_of},
            .range_of = inputs.range_of,
            .entries_of = inputs.entries_of};
  }

  /// A host buffer that stays untouched, with the recipe for its twin in the first input set.
  struct Drawn {
    HostMemory::Buffer buffer;
    const Noise* noise;
    std::uint64_t seed;
  };

  void add_input_set() {
    const Distributions noise = distributions(problem_.spec, options_);
    AttentionArgs& args = sets_.emplace_back(problem_.args);
    batch_ = problem_.batch;
    for_each_tensor(batch_, args, [&](const std::string& name, Tensor& tensor) {
      if (!tensor) return;
      const HostMemory::Buffer& buffer = problem_.memory.buffer_of(tensor.data);
      const Noise* from = name == "q"                       ? noise.q
                          : name == "k" || name == "v"      ? noise.kv
                          : name.ends_with("_block_scales") ? noise.block_scales
                          : name == "k_tail"                ? noise.tail
                          : name == "bias"                  ? &Noise::normal(tensor.dtype, 1)
                                                            : nullptr;
      if (from != nullptr) {
        const std::uint64_t seed = random_bits(0, seeds_++);
        tensor.data = data_.draw(memory_, buffer.bytes, *from, seed);
        if (sets_.size() == 1) drawn_.push_back({buffer, from, seed});
      } else if (name == "out") {
        tensor.data = memory_.allocate(buffer.bytes);
      } else {
        tensor = memory_.upload(problem_.memory, tensor);
      }
    });
  }

  void recompute(const std::byte* from, std::span<std::byte> to) const {
    const std::byte* start = problem_.memory.buffer_of(from).data.get();
    for (const Drawn& drawn : drawn_) {
      if (drawn.buffer.data.get() == start)
        drawn.noise->fill(drawn.seed, (from - start) / drawn.noise->element_bytes(), to);
    }
  }

  ProblemOptions options_;
  bool surveys_each_run_;
  Problem problem_;
  Work work_;
  DeviceData& data_;
  DeviceMemory memory_;
  Batch batch_;
  std::vector<AttentionArgs> sets_;
  std::vector<Drawn> drawn_;
  std::uint64_t seeds_ = 0;
  std::optional<Expected> expected_;
};

}  // namespace

std::vector<RequestGroup> parse_requests(std::string_view text) {
  std::vector<RequestGroup> groups;
  double requests = 0;
  double queries = 0;
  double keys = 0;
  for (const std::string_view item : detail::split(text, ',')) {
    const std::vector<std::string_view> fields = detail::split(item, 'x');
    const auto number = [&](std::size_t field) {
      const bool has_fields = fields.size() == 3 || fields.size() == 4;
      const int value = has_fields ? detail::parse_number<int>(fields[field]).value_or(-1) : -1;
      if (value < 0) {
        refuse("--requests has {}; expected COUNTxQ_LENxKV_LEN[xSHARED], or several with commas between",
               detail::quote(item));
      }
      return value;
    };
    const RequestGroup& group =
        groups.emplace_back(RequestGroup{number(0), number(1), number(2), fields.size() > 3 ? number(3) : 0});
    requests += group.count;
    queries += 1.0 * group.count * group.q_len;
    keys += 1.0 * group.count * group.kv_len;
  }
  if (requests > limits::requests || queries < 1 || queries > limits::query_tokens || keys > max_total_keys) {
    refuse(
        "--requests has {:.0f} requests, {:.0f} queries and {:.0f} keys; expected at most {}, 1 to {}, and at most {}",
        requests, queries, keys, limits::requests, limits::query_tokens, max_total_keys);
  }
  return groups;
}

std::vector<Lengths> lengths_of(const std::vector<RequestGroup>& groups) {
  std::vector<Lengths> lengths;
  for (const RequestGroup& group : groups) {
    for (int n = 0; n < group.count; ++n)
      lengths.push_back({group.q_len, group.kv_len, n == 0 ? 0 : group.shared_keys});
  }
  return lengths;
}

Workload attention_workload(std::string name, const Spec& spec, const std::vector<RequestGroup>& requests,
                            const WorkloadInputs& inputs) {
  if (spec.bias == DType::f32) refuse("bias is f32; bench draws only 16-bit values, so expected f16 or bf16");
  if (!spec.scalars.empty()) {
    refuse("scalars: the spec names {}; bench cannot make up a hook's scalars, so expected none", spec.scalars[0].name);
  }
  if (!spec.tensors.empty() && inputs.table.empty()) {
    refuse("tensors: the spec names {}; bench cannot make up a hook's tensors, so expected none", spec.tensors[0].name);
  }
  return {.name = std::move(name),
          .spec = spec.resolved(),
          .set_up =
              [spec, requests, inputs](const std::shared_ptr<detail::Device>& device, DeviceData& data) {
                return std::make_unique<AttentionTrial>(device, data, spec, lengths_of(requests), inputs);
              },
          .requests = lengths_of(requests),
          .deviation = inputs.deviation};
}

}  // namespace attnjit::bench
