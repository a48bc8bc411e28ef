#include "reference/problem_file.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <utility>

#include "reference/validate.h"
#include "runtime/tensor_fields.h"
#include "spec/limits.h"
#include "spec/storage.h"
#include "spec/traits.h"
#include "support/fail.h"
#include "support/text.h"

namespace attnjit::reference {
namespace {

using detail::refuse;
namespace limits = detail::limits;

/// One dimension of an expected shape.
struct Extent {
  const char* label;
  std::optional<std::int64_t> size{};  ///< Empty if any will do.
};
using Pattern = std::vector<Extent>;

Pattern operator+(Pattern front, const Pattern& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

std::string expectation(DType dtype, const Pattern& pattern) {
  std::vector<std::string> extents;
  for (const Extent& extent : pattern) {
    extents.push_back(extent.size ? formatted("{} = {}", extent.label, *extent.size) : extent.label);
  }
  return formatted("{} [{}]", name(dtype), fmt::join(extents, ", "));
}

/// Swaps NHD and HND.
Tensor transposed(const Tensor& cache) { return cache ? cache.transpose(cache.rank - 3, cache.rank - 2) : cache; }

class Reader {
 public:
  Reader(const Spec& spec, TensorMapping tensors, HostMemory memory, CacheLayout layout)
      : problem_{.spec = spec.resolved(), .memory = std::move(memory)}, tensors_(std::move(tensors)), layout_(layout) {}

  Problem read() && {
    read_hook_tensors();
    read_hook_scalars();
    read_queries();
    read_tables();
    read_caches();
    read_parameters();
    read_masks();
    refuse_unused();
    validate_values(problem_);

    Shape shape = shape_of(args_.q);
    shape.back() = *spec_.v_head_dim;
    args_.out = problem_.memory.allocate(*spec_.out_dtype, shape);
    shape.pop_back();
    args_.lse = problem_.memory.allocate(DType::f32, shape);
    return std::move(problem_);
  }

 private:
  /// Whether the file gives an optional tensor. A name that a hook has taken does not count.
  bool has(const std::string& name) { return tensors_.contains(name) && !is_hook_input(spec_, tensors_, name); }

  /// The name under which the file has a hook's input.
  std::string key_of(const char* prefix, const std::string& name) const {
    return tensors_.contains(prefix + name) ? prefix + name : name;
  }

  Tensor required(const std::string& name, DType dtype, const Pattern& pattern) {
    accepted_.insert(name);
    const auto found = tensors_.find(name);
    if (found == tensors_.end()) refuse("tensor {} is missing; expected {}", name, expectation(dtype, pattern));
    const Tensor& tensor = found->second;
    bool fits = tensor.dtype == dtype && tensor.rank == std::ssize(pattern);
    for (int dim = 0; fits && dim < tensor.rank; ++dim) {
      fits = pattern[dim].size.value_or(tensor.shape[dim]) == tensor.shape[dim];
    }
    if (!fits) refuse("{} is {}; expected {}", name, describe(tensor), expectation(dtype, pattern));
    return tensor;
  }

  Tensor optional(const std::string& name, DType dtype, const Pattern& pattern) {
    accepted_.insert(name);
    return has(name) ? required(name, dtype, pattern) : Tensor();
  }

  int rank_of(const std::string& name) { return has(name) ? tensors_.at(name).rank : 0; }

  /// A required tensor, of which any dimension may have size 1.
  Tensor broadcast(const std::string& name, DType dtype, Pattern pattern) {
    for (int dim = 0; dim < std::min<int>(rank_of(name), static_cast<int>(pattern.size())); ++dim) {
      if (tensors_.at(name).shape[dim] == 1) pattern[dim].size = 1;
    }
    return required(name, dtype, pattern);
  }

  void read_hook_tensors() {
    for (const HookTensor& hook : spec_.tensors) {
      const auto found = tensors_.find(*accepted_.insert(key_of("tensors.", hook.name)).first);
      if (found == tensors_.end()) refuse("tensor {} is missing; the spec's `tensors` asks for it", hook.name);
      if (found->second.dtype != hook.dtype) {
        refuse("{} is {}; the spec's `tensors` says {}", hook.name, describe(found->second), name(hook.dtype));
      }
      args_.tensors.push_back({hook.name, found->second});
    }
  }

  void read_hook_scalars() {
    for (const HookScalar& scalar : spec_.scalars) {
      const Tensor value = required(key_of("scalars.", scalar.name), scalar.dtype, {{"count", 1}});
      args_.scalars.push_back({scalar.name, get(value, {0})});
    }
  }

  void read_queries() {
    if (has("q_lens") && !has("q_indptr")) {
      batch_.q_lens = required("q_lens", DType::int32, {{"requests"}});
      requests_ = batch_.q_lens.shape[0];
    } else {
      batch_.q_indptr = required("q_indptr", DType::int32, {{"requests + 1"}});
      requests_ = batch_.q_indptr.shape[0] - 1;
      if (requests_ < 0) refuse("q_indptr is empty; expected one more entry than there are requests");
      batch_.q_lens = optional("q_lens", DType::int32, {{"requests", requests_}});
    }
    if (requests_ > limits::requests) refuse("the batch has {} requests; the limit is {}", requests_, limits::requests);
    batch_.live_requests = optional("live_requests", DType::int32, {{"count", 1}});

    Pattern& tokens = tokens_ = batch_.q_indptr ? Pattern{{"tokens"}} : Pattern{{"requests", requests_}, {"max_q_len"}};
    const bool split = spec_.shared_kv && has("q_rope");
    const Extent heads{"heads", spec_.heads};
    const Extent channels = split ? Extent{"v_head_dim", spec_.v_head_dim} : Extent{"head_dim", spec_.head_dim};
    args_.q = required("q", spec_.dtype, tokens + Pattern{heads, channels});
    tokens.back().size = args_.q.shape[tokens.size() - 1];
    if (split) {
      const Extent rest{"head_dim - v_head_dim", spec_.head_dim - *spec_.v_head_dim};
      args_.q_rope = required("q_rope", spec_.dtype, tokens + Pattern{heads, rest});
    }
    if (detail::uses_positions(spec_) || detail::rotates_on_write(spec_)) {
      batch_.q_positions = optional("q_positions", DType::int32, tokens);
    }

    const std::int64_t rows = *tokens.back().size * (batch_.q_indptr ? 1 : requests_);
    if (rows > limits::query_tokens) refuse("q has {} tokens; the limit is {}", rows, limits::query_tokens);
    problem_.capacity = {.requests = static_cast<int>(requests_), .query_tokens = static_cast<int>(rows)};
  }

  void read_tables() {
    const Pattern each{{"requests", requests_}};
    const Pattern offsets{{"requests + 1", requests_ + 1}};
    if (spec_.page_size == 0) {
      const bool linear = has("kv_lens") && !has("kv_indptr");
      if (linear) {
        batch_.kv_lens = required("kv_lens", DType::int32, each);
        batch_.cache_rows = optional("cache_rows", DType::int32, each);
      } else {
        batch_.kv_indptr = required("kv_indptr", DType::int32, offsets);
        batch_.kv_lens = optional("kv_lens", DType::int32, each);
      }
      key_slots_ = linear ? Pattern{{"rows"}, {"max_len"}} : Pattern{{"kv_tokens"}};
      return;
    }

    key_slots_ = {{"pages"}, {"page_size", spec_.page_size}};
    Pattern table;
    if (!has("page_table") && (has("page_indptr") || has("page_indices"))) {
      batch_.page_indptr = required("page_indptr", DType::int32, offsets);
      batch_.page_indices = required("page_indices", DType::int32, {{"entries"}});
      batch_.last_page_len = required("last_page_len", DType::int32, each);
      table = {{"entries", batch_.page_indices.shape[0]}};
    } else {
      batch_.page_table = required("page_table", DType::int32, each + Pattern{{"max_pages"}});
      batch_.kv_lens = required("kv_lens", DType::int32, each);
      table = each + Pattern{{"max_pages", batch_.page_table.shape[1]}};
    }
    if (!spec_.shared_kv) batch_.v_page_table = optional("v_page_table", DType::int32, table);
  }

  /// Returns the NHD view. The first cache fixes the leading dimensions for the others.
  Tensor read_cache(const std::string& name, DType dtype, Extent channels) {
    const bool hnd = layout_ == CacheLayout::hnd;
    Pattern pattern = key_slots_ + Pattern{{"kv_heads", spec_.kv_heads}, channels};
    if (hnd) std::swap(pattern[pattern.size() - 3], pattern[pattern.size() - 2]);
    Tensor cache = required(name, dtype, pattern);
    if (hnd) cache = transposed(cache);
    for (std::size_t dim = 0; dim < key_slots_.size(); ++dim) key_slots_[dim].size = cache.shape[dim];
    return cache;
  }

  void read_caches() {
    const auto read = [&](const char* name, const std::optional<detail::StoredPart>& part) {
      return part ? read_cache(name, part->dtype, {part->formula, part->channels}) : Tensor{};
    };
    const detail::Storage k = detail::storage_of(spec_, detail::Side::k),
                          v = detail::storage_of(spec_, detail::Side::v);
    args_.k = read("k", k.values);
    args_.k_block_scales = read("k_block_scales", k.block_scales);
    args_.k_tail = read("k_tail", k.tail);
    if (spec_.shared_kv) return;
    if (batch_.v_page_table) key_slots_[0].size.reset();
    args_.v = read("v", v.values);
    args_.v_block_scales = read("v_block_scales", v.block_scales);
  }

  Tensor read_scale(const std::string& name, DType scaled) {
    if (!detail::quantised(scaled)) return {};
    if (rank_of(name) == 2) return broadcast(name, DType::f32, {{"requests", requests_}, {"kv_heads", spec_.kv_heads}});
    const Tensor scale = optional(name, DType::f32, {{"1 or kv_heads"}});
    if (scale && scale.shape[0] != 1 && scale.shape[0] != spec_.kv_heads) {
      refuse("{} is {}; expected f32 [1] or [kv_heads = {}]", name, describe(scale), *spec_.kv_heads);
    }
    return scale;
  }

  void read_parameters() {
    const Pattern heads{{"heads", spec_.heads}};
    if (spec_.sinks) args_.sinks = required("sinks", DType::f32, heads);
    if (detail::has_alibi(spec_)) {
      args_.alibi_slopes = rank_of("alibi_slopes") == 2
                               ? broadcast("alibi_slopes", DType::f32, Pattern{{"requests", requests_}} + heads)
                               : optional("alibi_slopes", DType::f32, heads);
    }
    args_.q_scale = read_scale("q_scale", spec_.dtype);
    if (spec_.kv_scales) return;
    args_.k_scale = read_scale("k_scale", *spec_.kv_dtype);
    if (!spec_.shared_kv) args_.v_scale = read_scale("v_scale", *spec_.kv_dtype);
  }

  void read_masks() {
    const Extent requests{"requests", requests_};
    if (spec_.mask.range)
      batch_.key_ranges = required("key_ranges", DType::int32, tokens_ + Pattern{{"first and end", 2}});
    if (spec_.bias) args_.bias = broadcast("bias", *spec_.bias, {requests, {"heads", spec_.heads}, {"q"}, {"keys"}});
    if (spec_.select) {
      Pattern lists = spec_.select->queries > 1 ? Pattern{requests, {"query blocks"}} : tokens_;
      lists.push_back({"lists", detail::select_lists(spec_)});
      args_.selected = required("selected", DType::int32, lists + Pattern{{"count", spec_.select->count}});
      lists[lists.size() - 2].size = args_.selected.shape[lists.size() - 2];
      args_.selected_lens = optional("selected_lens", DType::int32, lists);
    }
    if (spec_.mask.custom != CustomMask::none) {
      args_.mask_bits = required("mask_bits", DType::uint8, {{"bytes"}});
      args_.mask_indptr = required("mask_indptr", DType::int32, {{"requests + 1", requests_ + 1}});
    }
  }

  void refuse_unused() const {
    for (const auto& [name, tensor] : tensors_) {
      if (accepted_.contains(name)) continue;
      refuse("tensor {} is not used by this spec and batch form, which take {}", detail::quote(name),
             fmt::join(accepted_, ", "));
    }
  }

  Problem problem_;
  const Spec& spec_ = problem_.spec;
  Batch& batch_ = problem_.batch;
  AttentionArgs& args_ = problem_.args;

  TensorMapping tensors_;
  CacheLayout layout_;
  std::set<std::string> accepted_;
  std::int64_t requests_ = 0;
  Pattern tokens_;     ///< The dimensions of Q before its heads.
  Pattern key_slots_;  ///< The dimensions of K before its heads.
};

}  // namespace

bool is_hook_input(const Spec& spec, const TensorMapping& tensors, const std::string& name) {
  return (std::ranges::count(spec.tensors, name, &HookTensor::name) > 0 && !tensors.contains("tensors." + name)) ||
         (std::ranges::count(spec.scalars, name, &HookScalar::name) > 0 && !tensors.contains("scalars." + name));
}

Problem problem_from(const Spec& spec, TensorMapping tensors, HostMemory memory, CacheLayout layout) {
  return Reader(spec, std::move(tensors), std::move(memory), layout).read();
}

TensorMapping inputs_of(const Problem& problem, CacheLayout layout) {
  Batch batch = problem.batch;
  AttentionArgs args = problem.args;
  for (const auto& field : detail::tensor_fields<AttentionArgs>) {
    Tensor& tensor = field.of(args);
    if (field.access == detail::Access::write) tensor = {};
    if (field.content == detail::Content::cache && layout == CacheLayout::hnd) tensor = transposed(tensor);
  }
  TensorMapping tensors;
  for_each_tensor(batch, args, [&](const std::string& name, Tensor& tensor) {
    if (tensor) tensors[name] = tensor;
  });
  return tensors;
}

}  // namespace attnjit::reference
