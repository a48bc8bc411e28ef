// What `append` and `mla_append` have in common.
#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/cache_params.h"

namespace attnjit::detail {

/// The caller's cosines and sines: in one table, or in two tensors.
struct AngleTensors {
  const Tensor& table;
  const Tensor& cos;
  const Tensor& sin;
};

/// One call's new tokens: where they go, and the tensors that have a row for each.
class TokenWrite {
 public:
  /// `like` is a checked input, whose leading sizes all per-token tensors share.
  TokenWrite(const Program& program, const Batch& batch, const Tensor& like);

  NewTokens tokens(const Tensor& slots, const Tensor& positions, const AngleTensors& angles) const;

  /// The warps for that many heads of every token.
  int warps(std::int64_t heads) const;

  View input(std::string_view name, const Tensor& tensor, Extent heads, Extent channels) const;
  View output(std::string_view name, const Tensor& tensor, DType dtype, Extent heads, Extent channels) const;
  Scale scale(std::string_view name, const Tensor& tensor, DType stored) const;

  /// Inputs that are FP8 already have no scale here, so Q cannot change its dtype.
  void check_queries(std::string_view name) const;
  /// Q can be changed where it is only if it keeps its dtype.
  void check_in_place(std::string_view name, const Tensor& q) const;

 private:
  /// One index for each token, or three.
  View indices(std::string_view name, const Tensor& tensor, bool three) const;
  void add_positions(NewTokens& tokens, const Tensor& positions) const;
  void add_table(NewTokens& tokens, const AngleTensors& angles) const;

  const Program& program_;
  const Spec& spec_;
  const Batch& batch_;
  const Tensor& like_;
  int token_dims_;
  std::int64_t rows_ = 0;
};

}  // namespace attnjit::detail
