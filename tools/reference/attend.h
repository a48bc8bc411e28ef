// Attention in float64, written for clarity. It is what the kernels are judged against.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "reference/problem.h"

namespace attnjit::reference {

/// One row of the result. `query` counts from the request's first.
struct Row {
  int request = 0;
  int query = 0;
  int head = 0;
};

struct Expected {
  std::vector<Row> rows;
  std::vector<double> out;  ///< `[rows, v_head_dim]`
  std::vector<double> lse;  ///< `[rows]`
};

/// What a hook may read besides the score.
struct Site {
  int request = 0;
  int head = 0;
  int q_pos = 0;
  int kv_pos = 0;
  int q_index = 0;
  int q_len = 0;
  int kv_len = 0;
};

/// The callables may run on several threads at once.
struct Hooks {
  /// C++ twins of the spec's expressions. Each is needed exactly when the spec has that expression.
  std::function<double(double score, const Site& site)> score_mod{};
  std::function<bool(const Site& site)> mask_mod{};
  /// Optional: supplies the bytes at an address in Q, K, V, their block scales or the bias, if the host never wrote
  /// them there.
  std::function<void(const std::byte* address, std::span<std::byte> bytes)> fetch{};
  /// Instead of the twins: applies both expressions to the logits of a row's keys, of which those of -inf stay hidden.
  std::function<void(const Site& row, std::span<const int> keys, std::span<double> logits)> whole_row{};
};

/// Every head of every query of the live requests.
std::vector<Row> all_rows(const Problem& problem);
/// The first, middle and last query of the first, middle and last request that have any, for the first and last head.
std::vector<Row> sample_rows(const Problem& problem);

Expected attend(const Problem& problem, const Hooks& hooks = {});
Expected attend_rows(const Problem& problem, std::vector<Row> rows, const Hooks& hooks = {});

/// The element of a scale or of slopes, in any of their shapes. A scale that is not given is 1.
double factor_of(const Tensor& factors, int request, int head);

/// The slope of each head, unless the call passes its own.
std::vector<double> default_alibi_slopes(int heads);

}  // namespace attnjit::reference
