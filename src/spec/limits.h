// The stated limits. docs/limits.md lists them for users.
#pragma once

#include <cstddef>

namespace attnjit::detail::limits {

constexpr std::size_t spec_bytes = std::size_t{1} << 20;
constexpr std::size_t config_bytes = std::size_t{16} << 20;
constexpr int json_depth = 32;
constexpr int model_layers = 4096;
constexpr std::size_t source_bytes = std::size_t{16} << 20;
constexpr std::size_t cache_entry_bytes = std::size_t{256} << 20;
constexpr std::size_t bundle_bytes = std::size_t{1} << 30;
constexpr int heads = 1024;
constexpr int head_dim = 512;
constexpr int mla_head_dim = 576;
constexpr int page_size = 1 << 20;
constexpr std::size_t hook_bytes = 4096;
constexpr int hook_tensors = 8;
constexpr int hook_rank = 4;
constexpr int hook_scalars = 16;
constexpr int select_count = 1 << 16;
constexpr int select_unit = 256;
constexpr int select_queries = 1 << 16;
constexpr int indexer_heads = 128;
constexpr int requests = 1 << 20;
constexpr int query_tokens = 1 << 24;
constexpr int query_rows = 1 << 30;  ///< Query tokens times heads.
constexpr int kv_len = 1 << 28;      ///< Also bounds the windows, `sink_tokens` and `chunk`.

}  // namespace attnjit::detail::limits
