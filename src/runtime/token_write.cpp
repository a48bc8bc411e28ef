#include "runtime/token_write.h"

#include <algorithm>
#include <array>

#include "spec/limits.h"
#include "spec/traits.h"
#include "support/arithmetic.h"
#include "support/fail.h"

namespace attnjit::detail {

TokenWrite::TokenWrite(const Program& program, const Batch& batch, const Tensor& like)
    : program_(program), spec_(program.spec), batch_(batch), like_(like), token_dims_(is_padded(batch) ? 2 : 1) {
  const std::int64_t rows = like.shape[0] * (is_padded(batch) ? like.shape[1] : 1);
  if (rows > limits::query_tokens) refuse("the inputs have {} tokens; accepted: up to {}", rows, limits::query_tokens);
  const bool no_requests = batch.q_indptr.rank == 1 && batch.q_indptr.shape[0] == 1;
  rows_ = no_requests ? 0 : rows;
}

NewTokens TokenWrite::tokens(const Tensor& slots, const Tensor& positions, const AngleTensors& angles) const {
  NewTokens tokens{};
  if (is_padded(batch_)) {
    tokens.batch = batch_params(spec_, batch_);
    tokens.max_q_len = static_cast<int>(like_.shape[1]);
  } else if (has_any_tensor(batch_)) {
    tokens.batch = key_params(spec_, batch_, "q_indptr", batch_.q_indptr);
    tokens.offsets = index_array("q_indptr", batch_.q_indptr, {"requests + 1"});
    if (batch_.q_lens) {
      tokens.batch.q_lens = array_of<int>("q_lens", batch_.q_lens, DType::int32, {"requests", tokens.batch.requests});
    }
  } else if (!slots) {
    refuse("the batch is empty and slots is missing; give one of them, to say where the tokens go");
  }
  if (slots) {
    check_absent("v_page_table", batch_.v_page_table, "so was slots, which puts K and V in the same page");
    tokens.slots = indices("slots", slots, false);
  }
  add_positions(tokens, positions);
  add_table(tokens, angles);
  return tokens;
}

int TokenWrite::warps(std::int64_t heads) const { return warp_count(rows_ * ceil_div(heads, warp_rows(program_))); }

View TokenWrite::input(std::string_view name, const Tensor& tensor, Extent heads, Extent channels) const {
  return token_view(name, tensor, *spec_.append.input_dtype, batch_, {heads, channels}, like_);
}

View TokenWrite::output(std::string_view name, const Tensor& tensor, DType dtype, Extent heads, Extent channels) const {
  const View view = token_view(name, tensor, dtype, batch_, {heads, channels}, like_);
  check_distinct(name, tensor);
  return view;
}

Scale TokenWrite::scale(std::string_view name, const Tensor& tensor, DType stored) const {
  if (quantised(*spec_.append.input_dtype)) check_absent(name, tensor, "the inputs are stored values already");
  if (!has_any_tensor(batch_) && tensor.rank == 2 && tensor.shape[0] != 1) {
    refuse("{} has a row for each request, but the batch is empty; give the batch, or one row", name);
  }
  return scale_param(name, tensor, stored, spec_, std::max(request_slots(batch_), 0));
}

void TokenWrite::check_queries(std::string_view name) const {
  const DType input = *spec_.append.input_dtype;
  if (!quantised(input) || input == spec_.dtype) return;
  refuse("{} was given as stored {} values, but the spec's dtype is {}; leave it out", name, attnjit::name(input),
         attnjit::name(spec_.dtype));
}

void TokenWrite::check_in_place(std::string_view name, const Tensor& q) const {
  if (q.dtype != spec_.dtype) {
    refuse("q_out is missing; {} is {} and the spec's dtype is {}, so it cannot be written in place", name,
           attnjit::name(q.dtype), attnjit::name(spec_.dtype));
  }
  check_distinct(name, q);
}

View TokenWrite::indices(std::string_view name, const Tensor& tensor, bool three) const {
  std::array<Extent, 3> shape{};
  std::size_t rank = 0;
  if (three) shape[rank++] = {"axes", 3};
  if (is_padded(batch_)) shape[rank++] = {"requests", like_.shape[0]};
  shape[rank++] = {is_padded(batch_) ? "max_q_len" : "tokens", like_.shape[token_dims_ - 1]};
  const Tensor halves = low_halves(name, tensor, std::span(shape.data(), rank));
  View view = token_view(name, three ? halves.select(0, 0) : halves, DType::int32, batch_, {});
  if (three) view.head = halves.strides[0] * element_bytes(DType::int32);
  return view;
}

void TokenWrite::add_positions(NewTokens& tokens, const Tensor& positions) const {
  if (!rotates_on_write(spec_)) {
    check_absent("positions", positions, "the spec has no RoPE with apply on_write");
  } else if (positions) {
    const bool three = !spec_.append.mrope_sections.empty() && positions.rank != token_dims_;
    tokens.positions = indices("positions", positions, three);
  } else if (batch_.q_positions) {
    tokens.positions = token_view("q_positions", batch_.q_positions, DType::int32, batch_, {}, like_);
  } else if (!has_any_tensor(batch_)) {
    refuse("the batch is empty and positions is missing; give one of them, as RoPE needs positions");
  }
}

void TokenWrite::add_table(NewTokens& tokens, const AngleTensors& angles) const {
  const auto& [table, cos, sin] = angles;
  const bool wanted = spec_.append.angles == RopeAngles::table;
  if (table || !wanted) {
    const std::string_view why = wanted ? "so was rope_table" : "append.angles is not table";
    check_absent("rope_cos", cos, why);
    check_absent("rope_sin", sin, why);
    if (!wanted) return check_absent("rope_table", table, why);
  }
  const bool apart = cos || sin;
  const Tensor& first = apart ? cos : table;
  const DType dtype = first.dtype == DType::f16 || first.dtype == DType::bf16 ? first.dtype : DType::f32;
  const Extent pairs{"dim / 2", *spec_.position_encoding.dim / 2};
  if (apart) {
    check_tensor("rope_cos", cos, dtype, {{"positions"}, pairs});
    check_tensor("rope_sin", sin, dtype, {{"positions", cos.shape[0]}, pairs});
    if (byte_stride(cos, 0) != byte_stride(sin, 0) || byte_stride(cos, 1) != byte_stride(sin, 1)) {
      refuse("rope_sin has strides [{}, {}]; accepted: those of rope_cos, [{}, {}]", sin.strides[0], sin.strides[1],
             cos.strides[0], cos.strides[1]);
    }
  } else {
    check_tensor("rope_table", table, dtype, {{"positions"}, pairs, {"cos and sin", 2}});
  }
  const std::int64_t to_sin =
      apart ? reinterpret_cast<std::intptr_t>(sin.data) - reinterpret_cast<std::intptr_t>(cos.data)
            : byte_stride(table, 2);
  tokens.rope_table = {static_cast<char*>(first.data), byte_stride(first, 0), byte_stride(first, 1), to_sin};
  tokens.rope_positions = static_cast<int>(first.shape[0]);
  tokens.rope_type = dtype == DType::f32 ? TableType::f32 : dtype == DType::f16 ? TableType::f16 : TableType::bf16;
}

}  // namespace attnjit::detail
