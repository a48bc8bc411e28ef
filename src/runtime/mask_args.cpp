#include "runtime/mask_args.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <iterator>
#include <limits>

#include "spec/limits.h"
#include "spec/traits.h"
#include "support/fail.h"

namespace attnjit::detail {
namespace {

static_assert(std::size(HookInputs{}.tensors) == limits::hook_tensors && HOOK_RANK == limits::hook_rank &&
              std::size(HookInputs{}.scalars) == limits::hook_scalars);

MaskBits read_bits(const Spec& spec, int requests, const Tensor& bits, const Tensor& indptr) {
  if (spec.mask.custom == CustomMask::none) {
    check_absent("mask_bits", bits, "the spec has no custom mask");
    check_absent("mask_indptr", indptr, "the spec has no custom mask");
    return {};
  }
  return {array_of<unsigned char>("mask_bits", bits, DType::uint8, {"bytes"}),
          array_of<int>("mask_indptr", indptr, DType::int32, {"requests + 1", requests + 1}),
          static_cast<int>(bits.shape[0])};
}

/// `tokens` are those of q, if it is known.
Selection read_lists(const Spec& spec, const Batch& batch, int requests, std::int64_t tokens, const Tensor& entries,
                     const Tensor& lens) {
  if (!spec.select) {
    check_absent("selected", entries, "the spec has no select");
    check_absent("selected_lens", lens, "the spec has no select");
    return {};
  }
  const bool blocks = spec.select->queries > 1;
  const int row_dim = blocks || is_padded(batch) ? 1 : 0;
  const Extent rows = blocks ? Extent{"query blocks"} : Extent{row_dim == 1 ? "max_q_len" : "tokens", tokens};
  std::array<Extent, 4> all{
      {{"requests", requests}, rows, {"lists", select_lists(spec)}, {"count", spec.select->count}}};
  const std::span<const Extent> shape = std::span(all).subspan(1 - row_dim);
  const auto view = [&](const Tensor& tensor) {
    return View{static_cast<char*>(tensor.data), byte_stride(tensor, row_dim - 1), byte_stride(tensor, row_dim),
                byte_stride(tensor, row_dim + 1)};
  };
  check_tensor("selected", entries, DType::int32, shape);
  all[1].size = entries.shape[row_dim];
  if (lens) check_tensor("selected_lens", lens, DType::int32, shape.first(shape.size() - 1));
  return {view(entries), view(lens), byte_stride(entries, row_dim + 2), static_cast<int>(entries.shape[row_dim])};
}

/// `kind` is "tensor" or "scalar".
template <class Wanted, class Given>
void check_names(const char* kind, const std::vector<Wanted>& wanted, const std::vector<Given>& given) {
  for (const Given& each : given) {
    if (std::ranges::count(wanted, each.name, &Wanted::name) == 0) {
      refuse("{0} \"{1:.60}\" was given, but the spec's {0}s do not name it", kind, each.name);
    }
    if (std::ranges::count(given, each.name, &Given::name) > 1) {
      refuse("{} \"{}\" was given twice; accepted: once", kind, each.name);
    }
  }
}

/// Every index reads an element, so an empty tensor borrows one from `stand_in`.
HookData hook_data(const HookTensor& wanted, const Tensor& tensor, const void* stand_in) {
  const std::array<Extent, Tensor::max_rank> any_shape{{{"any"}, {"any"}, {"any"}, {"any"}, {"any"}, {"any"}}};
  const int rank = wanted.rank > 0 ? wanted.rank : std::clamp(tensor.rank, 1, Tensor::max_rank);
  check_tensor(wanted.name, tensor, wanted.dtype, std::span(any_shape).first(rank));
  if (wanted.rank == 0) check_dense(wanted.name, tensor);
  HookData data{};
  data.first = stand_in;
  if (tensor.elements() == 0) return data;
  data.last = tensor.elements() - 1;
  data.narrow_last = static_cast<unsigned>(std::min<std::uint64_t>(data.last, ~0U));
  double span = 0;
  for (int dim = 0; dim < wanted.rank; ++dim) {
    data.last_of[dim] = static_cast<unsigned>(tensor.shape[dim] - 1);
    data.strides[dim] = static_cast<unsigned>(tensor.strides[dim]);
    if (tensor.strides[dim] < 0) data.origin -= data.last_of[dim] * data.strides[dim];
    span += std::abs(static_cast<double>(tensor.strides[dim])) * data.last_of[dim];
  }
  if (span >= 0x1p32) {
    refuse("{} spans {:.0f} elements; accepted with a rank: up to 2^32, so pass it flat", wanted.name, span + 1);
  }
  data.first = static_cast<const char*>(tensor.data) - data.origin * element_bytes(tensor.dtype);
  return data;
}

unsigned scalar_bits(const HookScalar& wanted, double value) {
  if (wanted.dtype == DType::f32) return std::bit_cast<unsigned>(static_cast<float>(value));
  using Limits = std::numeric_limits<int>;
  if (!(value >= Limits::min() && value <= Limits::max()) || value != std::floor(value)) {
    refuse("scalar {} is {}; accepted: a whole number that fits int32", wanted.name, value);
  }
  return static_cast<unsigned>(static_cast<int>(value));
}

/// An input that `is_needed` passes over may be left out.
template <class Args, class IsNeeded>
HookInputs read_hook_inputs(const Spec& spec, const Args& args, const void* stand_in, IsNeeded is_needed) {
  check_names("tensor", spec.tensors, args.tensors);
  check_names("scalar", spec.scalars, args.scalars);
  HookInputs inputs{};
  for (std::size_t i = 0; i < spec.tensors.size(); ++i) {
    const auto found = std::ranges::find(args.tensors, spec.tensors[i].name, &NamedTensor::name);
    const Tensor tensor = found == args.tensors.end() ? Tensor{} : found->tensor;
    if (tensor || is_needed(spec.tensors[i].name)) inputs.tensors[i] = hook_data(spec.tensors[i], tensor, stand_in);
  }
  for (std::size_t i = 0; i < spec.scalars.size(); ++i) {
    const HookScalar& wanted = spec.scalars[i];
    const auto found = std::ranges::find(args.scalars, wanted.name, &NamedScalar::name);
    if (found != args.scalars.end()) {
      inputs.scalars[i] = scalar_bits(wanted, found->value);
    } else if (is_needed(wanted.name)) {
      refuse("scalar {} is missing; expected: {}", wanted.name, name(wanted.dtype));
    }
  }
  return inputs;
}

}  // namespace

HookInputs hook_inputs(const Spec& spec, const AttentionArgs& args) {
  return read_hook_inputs(spec, args, args.q.data, [](std::string_view) { return true; });
}

MaskParams mask_params(const Spec& spec, const Batch& batch, const BatchParams& checked, const AttentionArgs& args) {
  const std::int64_t tokens = args.q.shape[args.q.rank - 3];
  return {read_bits(spec, checked.requests, args.mask_bits, args.mask_indptr),
          read_lists(spec, batch, checked.requests, tokens, args.selected, args.selected_lens),
          hook_inputs(spec, args)};
}

MaskParams mask_params(const Spec& spec, const Batch& batch, const BatchParams& checked, const MaskArgs& args,
                       const void* stand_in) {
  return {
      read_bits(spec, checked.requests, args.mask_bits, args.mask_indptr),
      read_lists(spec, batch, checked.requests, Extent::any, args.selected, args.selected_lens),
      read_hook_inputs(spec, args, stand_in, [&](std::string_view name) { return hook_uses(spec.mask_mod, name); })};
}

}  // namespace attnjit::detail
