// Seeded problems in every form that a batch can take. Whatever no query may see holds NaN or a wild page id.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "reference/noise.h"
#include "reference/problem.h"

namespace attnjit::reference {

struct Lengths {
  int q_len = 0;
  int kv_len = 0;
  int shared_keys = 0;  ///< The whole pages among so many first keys are those of the request before.
};

enum class KeyForm {
  block_table,  ///< Paged. Its rows are exactly as long as the longest request needs.
  csr,          ///< Paged.
  contiguous,   ///< `kv_indptr`
  linear,       ///< `[rows, max_len, ...]` with `kv_lens`.
  linear_rows,  ///< The same, shuffled by `cache_rows`.
};

enum class CacheLayout { nhd, hnd };
enum class QueryLayout { thd, bshd, sbhd };

enum class BiasLayout {
  aligned,     ///< Rows are padded to a multiple of 8 keys.
  exact,       ///< Rows are as long as the longest request.
  heads_last,  ///< One for all requests, stored as `[q, keys, heads]`.
  keys_only,   ///< `[requests, 1, 1, keys]`
};

/// An option that does not fit the spec is refused.
struct ProblemOptions {
  std::uint64_t seed = 0;

  std::optional<KeyForm> keys{};  ///< Default: `block_table` if the spec has pages, else `contiguous`.
  CacheLayout cache = CacheLayout::nhd;
  bool joint_kv = false;     ///< K and V are halves of one `[pages, 2, ...]` buffer. Needs equal head dims.
  bool own_v_table = false;  ///< Paged only.

  QueryLayout queries = QueryLayout::thd;
  /// Q is a slice of a `[..., heads + 2 * kv_heads, head_dim]` buffer. So are K and V, where they can be: contiguous
  /// NHD keys of Q's type and width, `thd` queries, and `q_len == kv_len` throughout.
  bool fused_qkv = false;
  bool split_q = false;  ///< `shared_kv` only: Q comes as `q` and `q_rope`.

  int offset = 0;        ///< Every `*_indptr` starts here.
  int padding_rows = 0;  ///< Query rows after the last request's, or after each one's if the layout is padded.
  /// Adds this many requests of garbage, and a `live_requests` count that leaves them out.
  std::optional<int> dead_requests{};
  bool zero_padding = true;
  bool lse = true;

  bool q_positions = false;   ///< The depths of a random tree over each request's queries.
  bool alibi_slopes = false;  ///< Passes slopes other than the default ones.
  /// Passed for each 8-bit or 4-bit tensor, and never 1.
  enum class Scales { none, per_tensor, per_head } scales = Scales::per_tensor;
  double mask_density = 0.6;  ///< The share of a custom mask's bits that are set.
  double min_sink = -2;       ///< Sinks are uniform from here to 5.
  double q_gain = 1;          ///< Real values are about standard normal, and Q's are this many times larger.

  /// False leaves Q, K, V, their block scales, the bias and the outputs untouched, for a caller that fills them on the
  /// device.
  bool fill = true;

  /// Gives used lengths beside `q_indptr` and `kv_indptr`, which then leave so many rows after each request.
  std::optional<int> unused_rows{};
  bool factors_by_request = false;  ///< Scales and slopes have a row for each request.
  BiasLayout bias = BiasLayout::aligned;
  bool list_lens = false;  ///< Passes `selected_lens`.
  /// In place of ranges and lists that are drawn.
  std::function<KeyRange(int request, int query)> range_of{};
  std::function<std::vector<int>(int request, int block, int list)> entries_of{};
};

/// Hook tensors are the caller's to add: `problem.args.tensors.push_back({"bias", problem.memory.floats(...)})`.
/// `capacity` fits the batch exactly, and leaves `max_q_len` open.
Problem generate(const Spec& spec, const std::vector<Lengths>& requests, const ProblemOptions& options = {});

/// What `generate` draws the stored values from.
struct Distributions {
  const Noise* q = nullptr;
  const Noise* kv = nullptr;
  const Noise* block_scales = nullptr;
  const Noise* tail = nullptr;
};
Distributions distributions(const Spec& resolved, const ProblemOptions& options);

}  // namespace attnjit::reference
