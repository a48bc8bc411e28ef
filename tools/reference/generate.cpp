#include "reference/generate.h"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

#include "reference/draw_masks.h"
#include "reference/numbers.h"
#include "reference/parallel.h"
#include "reference/random.h"
#include "spec/storage.h"
#include "spec/traits.h"
#include "support/arithmetic.h"
#include "support/fail.h"

namespace attnjit::reference {
namespace {

using detail::ceil_div;
using Scales = ProblemOptions::Scales;

constexpr int spare_pages = 2;
constexpr double code_deviation = 2.5;  ///< Of nvfp4 codes, so that all sixteen occur.

/// A byte that makes NaN, or the largest value of a type that has none.
std::uint8_t poison(DType dtype) { return dtype == DType::int8 ? 0x7f : 0xff; }

bool takes_scale(DType dtype, const ProblemOptions& options) {
  return detail::quantised(dtype) && options.scales != Scales::none;
}

/// How much larger the stored values are than the real ones.
double spread(DType dtype, const ProblemOptions& options) {
  if (!takes_scale(dtype, options)) return 1;
  return dtype == DType::int8 ? 32 : 4;
}

class Generator {
 public:
  Generator(const Spec& spec, const std::vector<Lengths>& requests, const ProblemOptions& options)
      : problem_{.spec = spec.resolved()},
        options_(options),
        keys_(options.keys.value_or(spec.page_size > 0 ? KeyForm::block_table : KeyForm::contiguous)),
        slots_(static_cast<int>(requests.size()) + options.dead_requests.value_or(0)),
        random_(options.seed) {
    for (const Lengths& lengths : requests) {
      q_lens_.push_back(lengths.q_len);
      kv_lens_.push_back(lengths.kv_len);
      shared_pages_.push_back(lengths.shared_keys / std::max(spec.page_size, 1));
    }
  }

  Problem build() && {
    check_options();
    lay_out_queries();
    lay_out_keys();
    if (options_.q_positions) draw_positions();
    if (spec_.mask.range) draw_ranges(problem_, tokens_, options_, random_);
    if (spec_.select) draw_lists(problem_, tokens_, options_, random_);
    if (spec_.page_size > 0) assign_pages();
    allocate_queries();
    allocate_caches();
    draw_parameters();
    if (spec_.mask.custom != CustomMask::none) draw_bits(problem_, options_, random_);
    if (spec_.bias) draw_bias(problem_, options_, random_);
    if (options_.fill) draw_values();
    return std::move(problem_);
  }

 private:
  void check_options() const {
    const auto need = [](bool holds, const char* rule) {
      if (!holds) detail::refuse("ProblemOptions: {}", rule);
    };
    const bool paged = keys_ == KeyForm::block_table || keys_ == KeyForm::csr;
    need(paged == (spec_.page_size > 0), "block_table and csr need a page_size, and the other key forms need none");
    need(!options_.own_v_table || (paged && !spec_.shared_kv), "own_v_table needs pages and a V cache");
    need(!options_.joint_kv || (!spec_.shared_kv && spec_.head_dim == spec_.v_head_dim), "joint_kv needs a V like K");
    need(!options_.split_q || (spec_.shared_kv && spec_.head_dim > spec_.v_head_dim), "split_q needs an MLA spec");
    need(paged || sum(shared_pages_) == 0, "shared_keys needs pages");
    need(!options_.alibi_slopes || detail::has_alibi(spec_), "alibi_slopes needs ALiBi");
  }

  static int sum(const std::vector<int>& values) { return std::accumulate(values.begin(), values.end(), 0); }
  static int longest(const std::vector<int>& values) {
    return values.empty() ? 0 : *std::max_element(values.begin(), values.end());
  }

  Tensor per_request(std::vector<int> values) {
    values.resize(slots_, wild);
    return memory_.ints(values);
  }

  Tensor offsets(const std::vector<int>& sizes, int gap = 0) {
    std::vector<int> starts{options_.offset};
    for (const int size : sizes) starts.push_back(starts.back() + size + gap);
    starts.resize(slots_ + 1, wild);
    return memory_.ints(starts);
  }

  void lay_out_queries() {
    if (options_.queries == QueryLayout::thd) {
      batch_.q_indptr = offsets(q_lens_, options_.unused_rows.value_or(0));
      if (options_.unused_rows) batch_.q_lens = per_request(q_lens_);
      tokens_ = {get_int(batch_.q_indptr, {std::ssize(q_lens_)}) + options_.padding_rows};
    } else {
      batch_.q_lens = per_request(q_lens_);
      tokens_ = {slots_, longest(q_lens_) + options_.padding_rows};
    }
    if (options_.dead_requests) batch_.live_requests = memory_.ints({static_cast<int>(q_lens_.size())});
    problem_.capacity.requests = slots_;
    problem_.capacity.query_tokens = static_cast<int>(tokens_[0] * (tokens_.size() == 2 ? tokens_[1] : 1));
  }

  /// Page tables start with wild ids throughout.
  void lay_out_keys() {
    if (keys_ == KeyForm::contiguous) {
      batch_.kv_indptr = offsets(kv_lens_, options_.unused_rows.value_or(0));
      if (options_.unused_rows) batch_.kv_lens = per_request(kv_lens_);
      key_slots_ = {get_int(batch_.kv_indptr, {std::ssize(kv_lens_)}) + options_.padding_rows};
      return;
    }
    if (keys_ != KeyForm::csr) batch_.kv_lens = per_request(kv_lens_);
    if (spec_.page_size == 0) {
      key_slots_ = {slots_, longest(kv_lens_)};
      if (keys_ == KeyForm::linear) return;
      std::vector<int> rows = random_.permutation(static_cast<int>(++key_slots_[0]));
      rows.resize(kv_lens_.size());
      batch_.cache_rows = per_request(rows);
      return;
    }

    std::vector<int> pages;
    std::vector<int> last_page_len;
    for (const int kv_len : kv_lens_) {
      pages.push_back(ceil_div(kv_len, spec_.page_size));
      last_page_len.push_back(kv_len == 0 ? 0 : (kv_len - 1) % spec_.page_size + 1);
    }
    key_slots_ = {sum(pages) + spare_pages, spec_.page_size};
    for (int n = 0; n < std::ssize(pages); ++n) {
      shared_pages_[n] = n == 0 ? 0 : std::min({shared_pages_[n], pages[n], kv_lens_[n - 1] / spec_.page_size});
      key_slots_[0] -= inherited_pages(n);
    }
    if (keys_ == KeyForm::csr) {
      batch_.page_indptr = offsets(pages);
      batch_.last_page_len = per_request(last_page_len);
      batch_.page_indices = memory_.allocate(DType::int32, {options_.offset + sum(pages)}, wild_byte);
    } else {
      batch_.page_table = memory_.allocate(DType::int32, {slots_, longest(pages)}, wild_byte);
    }
    if (options_.own_v_table) batch_.v_page_table = memory_.dense_copy(k_table());
  }

  /// The shared pages that the request before is sure to have filled.
  int inherited_pages(int n) const {
    const bool hides_keys = detail::uses_positions(spec_) || spec_.mask.range || spec_.select;
    return n > 0 && q_lens_[n - 1] > 0 && !hides_keys ? shared_pages_[n] : 0;
  }

  const Tensor& k_table() const { return keys_ == KeyForm::csr ? batch_.page_indices : batch_.page_table; }

  void draw_positions() {
    batch_.q_positions = memory_.allocate(DType::int32, tokens_, wild_byte);
    for (const Request& request : live_requests(problem_)) {
      const Tensor positions = request.rows(batch_.q_positions);
      for (int i = 0; i < request.q_len; ++i) {
        const int root = std::max(request.kv_len - request.q_len, 0);
        set(positions, {i}, i == 0 ? root : get(positions, {random_.below(i)}) + 1);
      }
    }
  }

  /// Only the pages that some query sees get an id.
  void assign_pages() {
    for (const Tensor& table : {k_table(), batch_.v_page_table}) {
      if (!table) continue;
      std::vector<int> unused = random_.permutation(static_cast<int>(key_slots_[0]));
      Tensor before;
      for (const Request& request : live_requests(problem_)) {
        const Tensor entries = keys_ == KeyForm::csr
                                   ? table.slice(0, get_int(batch_.page_indptr, {request.index}), table.shape[0])
                                   : table.select(0, request.index);
        int entry = 0;
        for (int n = 0; n < shared_pages_[request.index]; ++n) set(entries, {n}, get(before, {n}));
        before = entries;
        for (const KeyRange range : request.seen_keys()) {
          for (entry = std::max(entry, range.begin / spec_.page_size); entry * spec_.page_size < range.end; ++entry) {
            if (get_int(entries, {entry}) != wild) continue;
            set(entries, {entry}, unused.back());
            unused.pop_back();
          }
        }
      }
    }
  }

  Tensor allocate_rows(DType dtype, Shape shape, std::int64_t channels) {
    shape.push_back(channels);
    return memory_.allocate(dtype, shape, options_.fill ? poison(dtype) : 0);
  }

  Tensor allocate_per_token(DType dtype, int heads, int channels) {
    Shape shape = tokens_;
    const bool sbhd = options_.queries == QueryLayout::sbhd;
    if (sbhd) std::swap(shape[0], shape[1]);
    shape.push_back(heads);
    const Tensor tensor = allocate_rows(dtype, shape, channels);
    return sbhd ? tensor.transpose(0, 1) : tensor;
  }

  void allocate_queries() {
    const int heads = spec_.heads;
    const int kv_heads = *spec_.kv_heads;
    const int v_dim = *spec_.v_head_dim;
    const int head_axis = static_cast<int>(tokens_.size());
    const Tensor qkv = allocate_per_token(spec_.dtype, heads + (options_.fused_qkv ? 2 * kv_heads : 0),
                                          options_.split_q ? v_dim : spec_.head_dim);
    args_.q = qkv.slice(head_axis, 0, heads);
    if (options_.split_q) args_.q_rope = allocate_per_token(spec_.dtype, heads, spec_.head_dim - v_dim);
    if (options_.fused_qkv && keys_ == KeyForm::contiguous && options_.cache == CacheLayout::nhd && head_axis == 1 &&
        !options_.joint_kv && !spec_.shared_kv && spec_.kv_dtype == spec_.dtype && v_dim == spec_.head_dim &&
        q_lens_ == kv_lens_) {
      args_.k = qkv.slice(1, heads, heads + kv_heads);
      args_.v = qkv.slice(1, heads + kv_heads, heads + 2 * kv_heads);
    }

    args_.out = allocate_per_token(*spec_.out_dtype, heads, v_dim);
    if (options_.lse) args_.lse = allocate_per_token(DType::f32, heads, 1).select(head_axis + 1, 0);
    args_.zero_padding = options_.zero_padding;
  }

  /// The same part of K and of V.
  std::pair<Tensor, Tensor> allocate_pair(const detail::StoredPart& of_k, const detail::StoredPart& of_v) {
    Shape shape = key_slots_;
    shape.push_back(*spec_.kv_heads);
    const int head_axis = static_cast<int>(key_slots_.size());
    const bool hnd = options_.cache == CacheLayout::hnd;
    if (hnd) std::swap(shape[head_axis - 1], shape[head_axis]);
    const auto present = [&](const Tensor& cache) { return hnd ? cache.transpose(head_axis - 1, head_axis) : cache; };

    if (options_.joint_kv) {
      shape.insert(shape.begin() + 1, 2);
      const Tensor both = allocate_rows(of_k.dtype, shape, of_k.channels);
      return {present(both.select(1, 0)), present(both.select(1, 1))};
    }
    const Tensor k = present(allocate_rows(of_k.dtype, shape, of_k.channels));
    if (spec_.shared_kv) return {k, {}};
    return {k, present(allocate_rows(of_v.dtype, shape, of_v.channels))};
  }

  void allocate_caches() {
    if (args_.k) return;
    const detail::Storage k = storage_of(spec_, detail::Side::k), v = storage_of(spec_, detail::Side::v);
    std::tie(args_.k, args_.v) = allocate_pair(k.values, v.values);
    if (k.block_scales)
      std::tie(args_.k_block_scales, args_.v_block_scales) = allocate_pair(*k.block_scales, *v.block_scales);
    if (k.tail) args_.k_tail = allocate_pair(*k.tail, *k.tail).first;
  }

  Tensor draw_scale(DType dtype) {
    if (!takes_scale(dtype, options_)) return {};
    const double mean = 1 / spread(dtype, options_);
    return draw_factors(options_.scales == Scales::per_head ? *spec_.kv_heads : 1, 0.7 * mean, 1.2 * mean);
  }

  /// Those for each request are the transpose of a dense tensor.
  Tensor draw_factors(int heads, double low, double high) {
    if (!options_.factors_by_request) return memory_.floats(random_.values(heads, low, high));
    return memory_.floats(random_.values(heads * slots_, low, high), DType::f32, {heads, slots_}).transpose(0, 1);
  }

  void draw_parameters() {
    if (spec_.sinks) args_.sinks = memory_.floats(random_.values(spec_.heads, options_.min_sink, 5));
    if (options_.alibi_slopes) args_.alibi_slopes = draw_factors(spec_.heads, 0.001, 0.3);
    args_.q_scale = draw_scale(spec_.dtype);
    if (spec_.kv_scales) return;
    args_.k_scale = draw_scale(*spec_.kv_dtype);
    if (!spec_.shared_kv) args_.v_scale = draw_scale(*spec_.kv_dtype);
  }

  /// Fills a `[heads, channels]` view. Values follow from the token's place in its request, not from the layout.
  static void draw_token(const Noise& noise, std::uint64_t seed, int token, const Tensor& heads) {
    const std::size_t row_bytes = heads.shape[1] * element_bytes(heads.dtype);
    for (std::int64_t head = 0; head < heads.shape[0]; ++head) {
      noise.fill(random_bits(seed, token), head * row_bytes / noise.element_bytes(),
                 {address(heads, {head}), row_bytes});
    }
  }

  void draw_values() {
    const Distributions noise = distributions(spec_, options_);
    const auto seed = [&](const Request& request, int tensor) {
      return random_bits(random_bits(options_.seed, request.index + 1), tensor);
    };

    constexpr int keys_per_task = 2048;
    const std::vector<Request> requests = live_requests(problem_);
    std::vector<std::pair<const Request*, KeyRange>> tasks;
    std::int64_t keys = 0;
    for (const Request& request : requests) {
      for (int i = 0; i < request.q_len; ++i) {
        draw_token(*noise.q, seed(request, 0), i, request.rows(args_.q).select(0, i));
        if (args_.q_rope) draw_token(*noise.q, seed(request, 1), i, request.rows(args_.q_rope).select(0, i));
      }
      for (const KeyRange range : request.seen_keys()) {
        keys += range.end - range.begin;
        const int first = std::max(range.begin, inherited_pages(request.index) * spec_.page_size);
        for (int j = first; j < range.end; j += keys_per_task) {
          tasks.emplace_back(&request, KeyRange{j, std::min(j + keys_per_task, range.end)});
        }
      }
    }

    // Small problems are not worth a thread, and two must not write one page.
    const std::size_t workers = sum(shared_pages_) > 0 ? 1 : ceil_div<std::int64_t>(keys, keys_per_task);
    parallel_for(workers, [&](std::size_t worker) {
      for (std::size_t task = worker; task < tasks.size(); task += workers) {
        const Request& request = *tasks[task].first;
        const auto draw = [&](const Noise* from, int tensor, const Tensor& cache, bool of_v) {
          if (!cache) return;
          for (int j = tasks[task].second.begin; j < tasks[task].second.end; ++j) {
            draw_token(*from, seed(request, tensor), j, request.key(cache, j, of_v));
          }
        };
        draw(noise.kv, 2, args_.k, false);
        draw(noise.kv, 3, args_.v, true);
        draw(noise.block_scales, 4, args_.k_block_scales, false);
        draw(noise.block_scales, 5, args_.v_block_scales, true);
        draw(noise.tail, 6, args_.k_tail, false);
      }
    });
  }

  Problem problem_;
  const Spec& spec_ = problem_.spec;
  Batch& batch_ = problem_.batch;
  AttentionArgs& args_ = problem_.args;
  HostMemory& memory_ = problem_.memory;

  const ProblemOptions& options_;
  KeyForm keys_;
  int slots_;  ///< Requests, live and dead.
  Random random_;
  std::vector<int> q_lens_;
  std::vector<int> kv_lens_;
  std::vector<int> shared_pages_;
  Shape tokens_;     ///< The dimensions of Q before its heads.
  Shape key_slots_;  ///< The dimensions of K before its heads.
};

}  // namespace

Problem generate(const Spec& spec, const std::vector<Lengths>& requests, const ProblemOptions& options) {
  return Generator(spec, requests, options).build();
}

Distributions distributions(const Spec& resolved, const ProblemOptions& options) {
  const DType kv_dtype = *resolved.kv_dtype;
  const Noise& q = Noise::normal(resolved.dtype, options.q_gain * spread(resolved.dtype, options));
  if (resolved.kv_scales) {
    constexpr double deviation = 32;
    const bool e8m0 = resolved.kv_scales->type == ScaleType::e8m0;
    return {.q = &q,
            .kv = &Noise::normal(kv_dtype, deviation),
            .block_scales = &Noise::block_scales(e8m0 ? DType::uint8 : DType::f32, 1 / deviation),
            .tail = &Noise::normal(DType::bf16, 1)};
  }
  if (kv_dtype != DType::nvfp4) return {.q = &q, .kv = &Noise::normal(kv_dtype, spread(kv_dtype, options))};
  return {.q = &q,
          .kv = &Noise::normal(kv_dtype, code_deviation),
          .block_scales = &Noise::block_scales(DType::fp8_e4m3, spread(kv_dtype, options) / code_deviation)};
}

}  // namespace attnjit::reference
