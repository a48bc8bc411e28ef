#include "bench/workload.h"

#include <algorithm>

#include "bench/attention.h"
#include "bench/cache.h"
#include "bench/masks.h"
#include "bench/sparse.h"

namespace attnjit::bench {
namespace {

struct AttentionRow {
  const char* name;
  const char* layer;
  const char* options;  ///< More keys for the spec.
  const char* requests;
};

constexpr const char* llama = R"("heads": 32, "kv_heads": 8, "head_dim": 128, "page_size": 16)";
constexpr const char* llama_page1 = R"("heads": 32, "kv_heads": 8, "head_dim": 128, "page_size": 1)";
constexpr const char* llama_shard = R"("heads": 8, "kv_heads": 1, "head_dim": 128, "page_size": 16)";
constexpr const char* group7 = R"("heads": 28, "kv_heads": 4, "head_dim": 128, "page_size": 16)";
constexpr const char* mha = R"("heads": 32, "head_dim": 128, "page_size": 16)";
constexpr const char* d64 = R"("heads": 64, "kv_heads": 8, "head_dim": 64, "page_size": 16)";
constexpr const char* d256 = R"("heads": 16, "kv_heads": 8, "head_dim": 256, "page_size": 16)";
constexpr const char* dense = R"("heads": 16, "head_dim": 128)";
constexpr const char* dense_d256 = R"("heads": 8, "head_dim": 256)";
constexpr const char* d512 = R"("heads": 32, "kv_heads": 4, "head_dim": 512, "page_size": 16)";
constexpr const char* latent512 = R"("heads": 64, "kv_heads": 1, "head_dim": 512, "shared_kv": true, "page_size": 64)";
constexpr const char* mla_prefill = R"("heads": 128, "head_dim": 192, "v_head_dim": 128)";
constexpr const char* mla = R"("kv_heads": 1, "head_dim": 576, "v_head_dim": 512, "shared_kv": true, "page_size": 64)";

constexpr const char* ragged =
    "1x5003x5003,1x97x97,1x1210x1210,1x2771x2771,1x33x33,1x640x640,1x3905x3905,1x418x418,1x1777x1777,1x530x530";

// clang-format off
constexpr AttentionRow attention_rows[] = {
    {"prefill-8k",           llama,       "",                                             "1x8192x8192"},
    {"prefill-16x1k",        llama,       "",                                             "16x1024x1024"},
    {"prefill-32k",          llama,       "",                                             "1x32768x32768"},
    {"prefill-chunked",      llama,       "",                                             "4x512x16384"},
    {"prefill-ragged",       llama,       "",                                             ragged},
    {"prefill-ragged-page1", llama_page1, "",                                             ragged},
    {"prefill-group7",       group7,      "",                                             "2x4096x4096"},
    {"prefill-d64",          d64,         "",                                             "1x8192x8192"},
    {"prefill-d256",         d256,        "",                                             "1x8192x8192"},
    {"prefill-dense-causal", dense,       "",                                             "1x16384x16384"},
    {"prefill-dense-full",   dense,       R"("mask": "none")",                            "2x8192x8192"},
    {"prefill-window",       llama,       R"("mask": {"window": 1024})",                  "1x16384x16384"},
    {"prefill-fp8-kv",       llama,       R"("kv_dtype": "fp8_e4m3")",                    "1x8192x8192"},
    {"prefill-fp8",          dense,       R"("dtype": "fp8_e4m3")",                       "1x16384x16384"},
    {"decode-64x4k",         llama,       "",                                             "64x1x4096"},
    {"decode-256x1k",        llama,       "",                                             "256x1x1024"},
    {"decode-1x32k",         llama,       "",                                             "1x1x32768"},
    {"decode-8x1k",          llama,       "",                                             "8x1x1024"},
    {"decode-skewed",        llama,       "",                               "1x1x65536,3x1x16001,20x1x2050,40x1x333"},
    {"decode-page1",         llama_page1, "",                                             "64x1x4096"},
    {"decode-mha",           mha,         "",                                             "32x1x2048"},
    {"decode-tp8",           llama_shard, "",                                             "32x1x8192"},
    {"decode-d64",           d64,         "",                                             "64x1x4096"},
    {"decode-fp8",           llama,       R"("kv_dtype": "fp8_e4m3")",                    "64x1x4096"},
    {"decode-draft4",        llama,       "",                                             "32x4x4096"},
    {"mixed",                llama,       "",                                             "1x2048x4096,96x1x2048"},
    {"mla-decode-16",        mla,         R"("heads": 16)",                               "128x1x4096"},
    {"mla-decode-128",       mla,         R"("heads": 128)",                              "128x2x4096"},

    {"prefill-sinks",        llama,       R"("sinks": true)",                             "1x8192x8192"},
    {"prefill-alibi",        llama,       R"("position_encoding": "alibi")",              "1x8192x8192"},
    {"prefill-softcap",      llama,       R"("softcap": 50)",                             "1x8192x8192"},
    {"decode-rope",          llama,       R"("position_encoding": "rope")",               "64x1x4096"},
    {"decode-invariant",     llama,       R"("batch_invariant": true)",                   "64x1x4096"},
    {"decode-nvfp4",         llama,       R"("kv_dtype": "nvfp4")",                       "64x1x4096"},
    {"decode-shared",        llama,       "",                                             "64x1x8448x8192"},
    {"prefill-nvfp4",        llama,       R"("kv_dtype": "nvfp4")",                       "1x8192x8192"},
    {"prefill-nvfp4-rope",   llama,       R"("kv_dtype": "nvfp4", "position_encoding": "rope")", "1x8192x8192"},
    {"prefill-fp8-d256",     dense_d256,  R"("dtype": "fp8_e4m3")",                       "1x16384x16384"},
    {"prefill-fp8-d256-paged", d256,      R"("dtype": "fp8_e4m3")",                       "1x8192x8192"},
    {"prefill-d512",         d512,        "",                                             "1x8192x8192"},
    {"prefill-d512-shared",  latent512,   "",                                             "1x4096x4096"},
    {"prefill-mla",          mla_prefill, "",                                             "1x4096x4096"},
    {"mla-decode-fp8-16",    mla,         R"("heads": 16, "dtype": "fp8_e4m3")",          "128x1x4096"},
    {"mla-decode-fp8-128",   mla,         R"("heads": 128, "dtype": "fp8_e4m3")",         "128x2x4096"},
};
// clang-format on

Workload from_row(const AttentionRow& row, const WorkloadInputs& inputs = {}) {
  const std::string keys = std::string(row.layer) + (*row.options != '\0' ? ", " : "") + row.options;
  return attention_workload(row.name, Spec::from_json("{" + keys + "}"), parse_requests(row.requests), inputs);
}

}  // namespace

int Work::input_sets() const { return 1 + static_cast<int>(std::min(8.0, 250e6 / bytes)); }

std::vector<Workload> builtin_workloads() {
  std::vector<Workload> workloads;
  for (const AttentionRow& row : attention_rows) workloads.push_back(from_row(row));
  workloads.push_back(from_row({"prefill-spread", llama, "", "1x8192x8192"}, {.deviation = 8}));
  workloads.push_back(from_row(
      {"prefill-custom-mask", llama, R"("mask": {"causal": false, "custom": true})", "1x8192x8192"}, {.share = 0.5}));
  workloads.push_back(from_row(
      {"prefill-mask-mod", llama, R"("mask": "none", "mask_mod": "kv_pos <= q_pos")", "1x8192x8192"},
      {.twins = {.mask_mod = [](const reference::Site& site) { return site.kv_pos <= site.q_pos; }}, .share = 0.5}));
  for (Workload& workload : mask_workloads()) workloads.push_back(std::move(workload));
  for (Workload& workload : sparse_workloads()) workloads.push_back(std::move(workload));
  for (Workload& workload : cache_workloads()) workloads.push_back(std::move(workload));
  return workloads;
}

}  // namespace attnjit::bench
