#include "bench/cache.h"

#include <cmath>
#include <utility>

#include "reference/generate.h"
#include "reference/numbers.h"

namespace attnjit::bench {
namespace {

using namespace reference;
using Device = std::shared_ptr<detail::Device>;

constexpr DType bf16 = DType::bf16;

/// The bytes that one call reads and writes for each token.
double token_bytes(const Spec& spec, Operation operation) {
  const int k_and_v = *spec.kv_heads * (spec.head_dim + *spec.v_head_dim);
  if (operation == Operation::append) return 2.0 * 2 * (spec.heads * spec.head_dim + k_and_v);
  if (operation == Operation::mla_gather) return 2.0 * 2 * spec.head_dim;
  const int rope_part = spec.head_dim - *spec.v_head_dim;
  return 2.0 * (k_and_v + spec.heads * 2 * *spec.v_head_dim + rope_part);
}

/// Equal requests in a bf16 cache with shuffled pages.
struct Shapes {
  Spec spec;
  Operation operation;
  int requests;
  Lengths lengths;

  int tokens() const { return requests * lengths.q_len; }
  Work work() const { return {.bytes = tokens() * token_bytes(spec, operation)}; }
};

/// The check is a sample: the last row that a call copies unchanged must arrive.
class CacheTrial final : public Trial {
 public:
  CacheTrial(const Device& device, DeviceData& data, const Shapes& shapes, bool plain_copy)
      : shapes_(shapes),
        problem_(generate(shapes.spec, std::vector(shapes.requests, shapes.lengths), {.lse = false, .fill = false})),
        data_(data),
        memory_(device),
        batch_(problem_.batch) {
    AttentionArgs none;
    for_each_tensor(batch_, none,
                    [&](const std::string&, Tensor& tensor) { tensor = memory_.upload(problem_.memory, tensor); });
    for (int set = 0; set < shapes.work().input_sets(); ++set) {
      sets_.push_back(plain_copy                                  ? copy_set()
                      : shapes.operation == Operation::append     ? append_set()
                      : shapes.operation == Operation::mla_gather ? gather_set()
                                                                  : expand_set());
    }
  }

  Work work() const override { return shapes_.work(); }

  Call prepare(const Dispatch& kernels) override {
    return [this, kernels](int set, Stream stream) { sets_[set].queue(kernels, stream); };
  }

  std::optional<Verdict> check(const Call& call) override {
    const Set& set = sets_[0];
    memory_.poison(set.to.data);
    call(0, nullptr);
    if (download(set.from) == download(set.to)) return Verdict{};
    return Verdict{.fault = "the last row did not arrive", .worst_row_error = INFINITY};
  }

 private:
  struct Set {
    std::function<void(const Dispatch& kernels, Stream stream)> queue;
    Tensor from;  ///< One row.
    Tensor to;
  };

  Tensor draw(const Shape& shape) { return data_.draw(memory_, bf16, shape, Noise::normal(bf16, 1), ++seeds_); }

  Tensor output(const Shape& shape) { return new_tensor(memory_, bf16, shape); }

  std::vector<std::byte> download(const Tensor& row) const {
    std::vector<std::byte> found(row.elements() * element_bytes(row.dtype));
    memory_.device().download(found.data(), row.data, found.size(), nullptr);
    return found;
  }

  static Tensor last_row(const Tensor& rows) {
    return rows.rank == 1 ? rows : last_row(rows.select(0, rows.shape[0] - 1));
  }

  Tensor last_cached_row(const Tensor& cache) const {
    return last_row(
        Request(problem_.spec, problem_.batch, shapes_.requests - 1).key(cache, shapes_.lengths.kv_len - 1));
  }

  Set copy_set() {
    constexpr std::int64_t row_bytes = 128;
    const auto bytes = static_cast<std::int64_t>(shapes_.work().bytes / 2);
    const Tensor from = draw({bytes / row_bytes, row_bytes / 2});
    const Tensor to = output(shape_of(from));
    return {[=, this](const Dispatch&, Stream stream) { memory_.device().copy(to.data, from.data, bytes, stream); },
            last_row(from), last_row(to)};
  }

  Set append_set() {
    const Spec& spec = shapes_.spec;
    const AppendArgs args{.qkv = draw({shapes_.tokens(), spec.heads + 2 * *spec.kv_heads, spec.head_dim}),
                          .k_cache = output(shape_of(problem_.args.k)),
                          .v_cache = output(shape_of(problem_.args.v))};
    return {[=, this](const Dispatch& kernels, Stream stream) { kernels.append(batch_, args, stream); },
            last_row(args.qkv), last_cached_row(args.v_cache)};
  }

  Set gather_set() {
    const MlaGatherArgs args{.cache = draw(shape_of(problem_.args.k)),
                             .out = output({shapes_.tokens(), shapes_.spec.head_dim}),
                             .offsets = batch_.q_indptr};
    return {[=, this](const Dispatch& kernels, Stream stream) { kernels.mla_gather(batch_, args, stream); },
            last_cached_row(args.cache), last_row(args.out)};
  }

  /// Pages are `[2, heads, page_size, head_dim]`, and V fills the start of its rows.
  Set expand_set() {
    const Spec& spec = shapes_.spec;
    const std::int64_t dim = *spec.v_head_dim;
    const Tensor projected = draw({shapes_.tokens(), spec.heads, 2 * dim});
    const Tensor pages =
        output({problem_.args.k.shape[0], 2, spec.heads, spec.page_size, spec.head_dim}).transpose(2, 3);
    const MlaExpandArgs args{.fresh = {.k_nope = projected.slice(2, 0, dim),
                                       .k_rope = draw({shapes_.tokens(), spec.head_dim - dim}),
                                       .v = projected.slice(2, dim, 2 * dim),
                                       .offsets = batch_.q_indptr},
                             .k = pages.select(1, 0),
                             .v = pages.select(1, 1).slice(3, 0, dim)};
    return {[=, this](const Dispatch& kernels, Stream stream) { kernels.mla_expand(batch_, args, stream); },
            last_row(args.fresh.v), last_cached_row(args.v)};
  }

  Shapes shapes_;
  Problem problem_;
  DeviceData& data_;
  DeviceMemory memory_;
  Batch batch_;
  std::vector<Set> sets_;
  std::uint64_t seeds_ = 0;
};

Workload workload_of(std::string name, const Shapes& shapes, bool plain_copy = false) {
  return {.name = std::move(name),
          .spec = shapes.spec,
          .operation = shapes.operation,
          .set_up = [=](const Device& device, DeviceData& data) {
            return std::make_unique<CacheTrial>(device, data, shapes, plain_copy);
          }};
}

}  // namespace

std::vector<Workload> cache_workloads(int prompt) {
  const Spec llama{.heads = 32,
                   .kv_heads = 8,
                   .head_dim = 128,
                   .page_size = 16,
                   .position_encoding = {.type = PositionType::rope, .theta = 5e5, .apply = RopeApply::on_write}};
  const Spec latent{
      .heads = 128, .kv_heads = 1, .head_dim = 576, .v_head_dim = 512, .page_size = 64, .shared_kv = true};
  const Spec expanded{.heads = 128, .head_dim = 192, .v_head_dim = 128, .page_size = 64};

  std::vector<Workload> workloads{
      workload_of("cache-append-64", {llama.resolved(), Operation::append, 64, {1, prompt}})};
  const auto add = [&](const std::string& name, const Spec& spec, Operation operation) {
    const Shapes shapes{spec.resolved(), operation, 8, {prompt, prompt}};
    workloads.push_back(workload_of(name, shapes));
    workloads.push_back(workload_of(name + "-copy", shapes, true));
  };
  add("cache-append-8k", llama, Operation::append);
  add("cache-gather-8k", latent, Operation::mla_gather);
  add("cache-expand-8k", expanded, Operation::mla_expand);
  return workloads;
}

}  // namespace attnjit::bench
