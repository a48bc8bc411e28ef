#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "attnjit/dtype.h"
#include "attnjit/export.h"

namespace attnjit {

enum class CustomMask {
  none,
  full,  ///< `q_len * kv_len` bits for each request.
  tail,  ///< `q_len * q_len` bits for the last `q_len` keys, as tree drafts need.
};

/// A key is visible when all the rules that are set hold.
struct Mask {
  bool causal = true;
  std::optional<int> window{};       ///< Counts the query's own key.
  std::optional<int> sink_tokens{};  ///< Leading keys that stay visible outside the window.
  std::optional<int> chunk{};
  CustomMask custom = CustomMask::none;
  std::optional<int> window_right{};  ///< How many keys after its own a query sees. Needs `causal` off.
  bool range = false;                 ///< Each query sees one range of keys, from the batch's `key_ranges`.

  bool operator==(const Mask&) const = default;
};

enum class SelectPer { query, kv_head, head };

/// Only the keys in the lists that `run` takes are visible.
struct Select {
  int count = 0;                     ///< The entries of a list.
  int unit = 1;                      ///< The adjacent keys that one entry stands for.
  SelectPer per = SelectPer::query;  ///< Whether heads have lists of their own.
  int queries = 1;                   ///< The successive queries that share a list.

  bool operator==(const Select&) const = default;
};

enum class IndexScore {
  relu_sum,  ///< `sum(weight * relu(q·k))` over the heads, with one index key for each unit.
  max,       ///< For each head apart, the largest `q·k` over the unit's visible keys.
};

/// What writes the lists of `select`, as operation `select`.
struct Indexer {
  int heads = 0;
  int head_dim = 128;
  DType dtype = DType::bf16;  ///< Of its queries and its cache.
  IndexScore score = IndexScore::relu_sum;
  int first = 0;  ///< So many of a query's first candidates are always picked.
  int last = 0;   ///< Likewise.

  bool operator==(const Indexer&) const = default;
};

enum class ScaleType {
  f32,
  e8m0,  ///< A byte `b`, which means `2^(b - 127)`.
};

/// Each row of an 8-bit cache has scales of its own, in `k_block_scales` and `v_block_scales`.
struct KvScales {
  std::optional<int> block{};  ///< The channels that share a scale. Default: the whole row.
  ScaleType type = ScaleType::f32;
  int tail = 0;  ///< With `shared_kv`: K's last channels, which stay bf16 and are in `k_tail`.

  bool operator==(const KvScales&) const = default;
};

enum class RopeType { linear, dynamic, llama3, yarn, longrope, proportional };

/// Hugging Face's `rope_scaling` object. Each type takes only its own keys.
struct RopeScaling {
  RopeType rope_type = RopeType::linear;
  std::optional<double> factor{};
  std::optional<int> original_max_position_embeddings{};
  std::optional<double> attention_factor{};
  std::optional<double> low_freq_factor{};        ///< llama3
  std::optional<double> high_freq_factor{};       ///< llama3
  std::optional<double> beta_fast{};              ///< yarn
  std::optional<double> beta_slow{};              ///< yarn
  std::optional<double> mscale{};                 ///< yarn
  std::optional<double> mscale_all_dim{};         ///< yarn
  std::optional<bool> truncate{};                 ///< yarn
  std::vector<double> short_factor{};             ///< longrope
  std::vector<double> long_factor{};              ///< longrope
  std::optional<double> partial_rotary_factor{};  ///< proportional

  bool operator==(const RopeScaling&) const = default;
};

enum class PositionType { none, alibi, rope };
enum class RopePairing { half, interleaved };
enum class RopeApply { on_read, on_write };

/// All fields after `type` belong to RoPE.
struct PositionEncoding {
  PositionType type = PositionType::none;
  double theta = 10000;
  std::optional<int> dim{};  ///< Rotated channels. Default: `head_dim`.
  int offset = 0;            ///< The first rotated channel.
  RopePairing pairing = RopePairing::half;
  RopeApply apply = RopeApply::on_read;
  std::optional<RopeScaling> scaling{};
  std::optional<int> max_positions{};  ///< The longest context served, for `dynamic` and `longrope`.

  bool operator==(const PositionEncoding&) const = default;
};

/// A run-time array that `score_mod` and `mask_mod` may index.
struct HookTensor {
  std::string name{};
  DType dtype = DType::f32;
  int rank = 0;  ///< 0 is a flat array, read as `name[i]`. Any other has strides, and is read as `name(i, j)`.

  bool operator==(const HookTensor&) const = default;
};

/// A run-time number that they may use.
struct HookScalar {
  std::string name{};
  DType dtype = DType::f32;

  bool operator==(const HookScalar&) const = default;
};

struct QkNorm {
  double eps = 1e-6;

  bool operator==(const QkNorm&) const = default;
};

enum class RopeAngles { computed, table };

/// What the cache write does besides storing K and V.
struct AppendOptions {
  bool bias = false;
  std::optional<QkNorm> qk_norm{};
  RopeAngles angles = RopeAngles::computed;
  std::vector<int> mrope_sections{};
  std::optional<DType> input_dtype{};  ///< Default: `dtype`, or bf16 where that is fp8.

  bool operator==(const AppendOptions&) const = default;
};

/// One attention layer: everything that changes the generated source. docs/spec.md defines each field.
struct ATTNJIT_API Spec {
  int heads = 0;
  std::optional<int> kv_heads{};  ///< Default: `heads`.
  int head_dim = 0;
  std::optional<int> v_head_dim{};  ///< Default: `head_dim`.
  DType dtype = DType::bf16;
  std::optional<DType> kv_dtype{};   ///< Default: `dtype`.
  std::optional<DType> out_dtype{};  ///< Default: `dtype`, or bf16 where that is fp8.
  int page_size = 0;                 ///< 0 is contiguous KV.
  Mask mask{};
  std::optional<double> scale{};  ///< Default: `1 / sqrt(head_dim)`.
  std::optional<double> softcap{};
  bool sinks = false;
  PositionEncoding position_encoding{};
  bool shared_kv = false;
  std::string score_mod{};  ///< CUDA code: trust it as you trust code.
  std::string mask_mod{};   ///< CUDA code: trust it as you trust code.
  std::vector<HookTensor> tensors{};
  AppendOptions append{};
  bool batch_invariant = false;
  std::optional<DType> bias{};  ///< Of the additive bias that `run` takes.
  std::optional<Select> select{};
  std::vector<HookScalar> scalars{};
  std::optional<KvScales> kv_scales{};
  std::optional<Indexer> indexer{};

  /// Parses and checks a JSON spec. The result is resolved.
  static Spec from_json(std::string_view text);
  /// The resolved spec as JSON, which `from_json` reads back.
  std::string to_json() const;
  /// Checks every field, and returns a copy with the defaults filled in.
  Spec resolved() const;
  /// The spec whose operation `append` writes the cache of `indexer`.
  Spec index_cache() const;

  bool operator==(const Spec&) const = default;
};

}  // namespace attnjit
