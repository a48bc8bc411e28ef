#include "reference/naive.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "reference/numbers.h"
#include "reference/tool_kernel.h"
#include "spec/rope.h"
#include "spec/traits.h"
#include "support/arithmetic.h"
#include "support/fail.h"

namespace attnjit::reference {
namespace {

constexpr int naive_threads = 128;

// clang-format off
ATTNJIT_KERNEL_PARAMS(Widen,
  const unsigned char* const* tokens;  // The address of each token's first head.
  const int* positions;
  const float* values;                 // The value of each bit pattern.
  const float* scales;                 // By head.
  const double* radians;
  float* to;
  long long count, head_bytes, to_token, to_head, to_channel;
  int heads, dim, element_bytes, pairs, rope_offset, interleaved;
  double rope_factor;
);

ATTNJIT_KERNEL_PARAMS(Attend,
  struct Query { int first_key, keys, first_visible, last_visible, position; };
  const Query* queries;
  const int* key_indices;
  const float *q, *k, *v;              // [queries, heads, dim], [kv_heads, dim, keys], [kv_heads, keys, v_dim]
  const float *sinks, *slopes;
  float *out, *lse;
  long long rows, keys;
  int heads, group, dim, v_dim, window, sink_tokens, chunk;
  float scale, softcap;
);
// clang-format on

/// One thread for each element: decodes, scales and rotates it.
constexpr const char* widen_source = R"(
extern "C" __global__ void naive_widen(const __grid_constant__ Widen p) {
  const long long step = (long long)gridDim.x * blockDim.x;
  for (long long at = (long long)blockIdx.x * blockDim.x + threadIdx.x; at < p.count * p.heads * p.dim; at += step) {
    const int channel = at % p.dim, head = at / p.dim % p.heads;
    const long long token = at / p.dim / p.heads;
    const unsigned char* row = p.tokens[token] + head * p.head_bytes;
    const auto read = [&](int c) { return p.values[p.element_bytes == 2 ? ((const unsigned short*)row)[c] : row[c]]; };

    double value = read(channel);
    const int c = channel - p.rope_offset;
    if (c >= 0 && c < 2 * p.pairs) {
      const bool second = p.interleaved ? c % 2 == 1 : c >= p.pairs;
      const int apart = p.interleaved ? 1 : p.pairs;
      const double angle = p.positions[token] * p.radians[p.interleaved ? c / 2 : c % p.pairs];
      const double partner = second ? read(channel - apart) : -read(channel + apart);
      value = p.rope_factor * (value * cos(angle) + partner * sin(angle));
    }
    p.to[token * p.to_token + head * p.to_head + channel * p.to_channel] = value * p.scales[head];
  }
})";

/// One warp for each row. A lane scores one key in 32, and then sums one channel of V in 32.
constexpr const char* attend_source = R"(
extern "C" __global__ void naive_attend(const __grid_constant__ Attend p) {
  const long long row = ((long long)blockIdx.x * blockDim.x + threadIdx.x) / 32;
  if (row >= p.rows) return;
  const int lane = threadIdx.x % 32, head = row % p.heads;
  const Attend::Query query = p.queries[row / p.heads];
  const float* q = p.q + row * p.dim;
  const float* k = p.k + head / p.group * p.dim * p.keys + query.first_key;
  const float* v = p.v + (head / p.group * p.keys + query.first_key) * p.v_dim;
  const float none = -__uint_as_float(0x7f800000);

  float peak = p.sinks[head], total = peak == none ? 0 : 1, sums[18] = {};
  for (int first = 0; first < query.keys; first += 32) {
    float z = none;
    if (first + lane < query.keys) {
      const int j = p.key_indices[query.first_key + first + lane];
      const bool in_window = p.window == 0 || j > query.position - p.window || j < p.sink_tokens;
      const bool in_chunk = p.chunk == 0 || (query.position >= 0 && j / p.chunk == query.position / p.chunk);
      if (j >= query.first_visible && j <= query.last_visible && in_window && in_chunk) {
        z = 0;
        _Pragma("unroll 8") for (int c = 0; c < p.dim; ++c) z += q[c] * k[c * p.keys + first + lane];
        z *= p.scale;
        if (p.softcap > 0) z = p.softcap * tanhf(z / p.softcap);
        z -= p.slopes[head] * fabsf((float)(query.position - j));
      }
    }

    float new_peak = fmaxf(peak, z);
    for (int apart = 16; apart > 0; apart /= 2) new_peak = fmaxf(new_peak, __shfl_xor_sync(~0u, new_peak, apart));
    if (new_peak == none) continue;
    const float decay = expf(peak - new_peak), weight = expf(z - new_peak);
    float weights[32];
    for (int n = 0; n < 32; ++n) weights[n] = __shfl_sync(~0u, weight, n);
    peak = new_peak;

    float added = 0;
    for (int n = 0; n < 32; ++n) added += weights[n];
    total = total * decay + added;
    for (int c = lane; c < p.v_dim; c += 32) {
      float sum = 0;
      _Pragma("unroll") for (int n = 0; n < 32; ++n) {
        if (first + n < query.keys) sum += weights[n] * v[(long long)(first + n) * p.v_dim + c];
      }
      sums[c / 32] = sums[c / 32] * decay + sum;
    }
  }
  for (int c = lane; c < p.v_dim; c += 32) p.out[row * p.v_dim + c] = total == 0 ? 0 : sums[c / 32] / total;
  if (lane == 0) p.lse[row] = total == 0 ? none : peak + logf(total);
})";

/// Where the tokens of Q, K or V are on the device, in the order of the fp32 copy.
struct Tokens {
  std::vector<const unsigned char*> addresses;
  std::vector<int> positions;

  void add(const Tensor& token, int position) {
    addresses.push_back(static_cast<const unsigned char*>(token.data));
    positions.push_back(position);
  }
};

class Scratch : public DeviceMemory {
 public:
  using DeviceMemory::DeviceMemory;

  float* floats(std::int64_t count) { return static_cast<float*>(allocate(count * sizeof(float))); }

  template <class T>
  const T* put(const std::vector<T>& values) {
    void* data = allocate(values.size() * sizeof(T));
    device().upload(data, values.data(), values.size() * sizeof(T), nullptr);
    return static_cast<const T*>(data);
  }
  const float* put_floats(const std::vector<double>& values) {
    return put(std::vector<float>(values.begin(), values.end()));
  }

  std::vector<double> fetch(const float* data, std::size_t count) const {
    std::vector<float> values(count);
    device().download(values.data(), data, count * sizeof(float), nullptr);
    return {values.begin(), values.end()};
  }
};

std::vector<double> every_value(DType dtype) {
  std::vector<double> all(std::size_t{1} << bits(dtype));
  for (std::size_t code = 0; code < all.size(); ++code) all[code] = decode(dtype, reinterpret_cast<std::byte*>(&code));
  return all;
}

/// Fills in all but the output's strides and the rotation.
Widen widening(Scratch& scratch, const Tokens& tokens, const Tensor& stored, int dim, const Tensor& scale) {
  Widen p{};
  p.count = std::ssize(tokens.addresses);
  p.heads = static_cast<int>(stored.shape[stored.rank - 2]);
  p.dim = dim;
  p.element_bytes = static_cast<int>(element_bytes(stored.dtype));
  p.head_bytes = stored.strides[stored.rank - 2] * p.element_bytes;
  p.tokens = scratch.put(tokens.addresses);
  p.positions = scratch.put(tokens.positions);
  p.values = scratch.put_floats(every_value(stored.dtype));
  std::vector<double> scales(p.heads, 1);
  for (int head = 0; scale && head < p.heads; ++head) scales[head] = get(scale, {head * scale.shape[0] / p.heads});
  p.scales = scratch.put_floats(scales);
  p.to = scratch.floats(p.count * p.heads * dim);
  return p;
}

void add_rotation(Scratch& scratch, const Spec& spec, Widen& p) {
  if (!detail::rotates_on_read(spec)) return;
  const PositionEncoding& encoding = spec.position_encoding;
  const detail::RopeFrequencies rope = detail::rope_frequencies(encoding);
  p.radians = scratch.put(rope.radians);
  p.pairs = static_cast<int>(rope.radians.size());
  p.rope_offset = encoding.offset;
  p.interleaved = encoding.pairing == RopePairing::interleaved ? 1 : 0;
  p.rope_factor = rope.factor;
}

std::vector<double> slopes_of(const Problem& problem) {
  if (problem.args.alibi_slopes) return values(problem.args.alibi_slopes);
  const bool alibi = detail::has_alibi(problem.spec);
  return alibi ? default_alibi_slopes(problem.spec.heads) : std::vector<double>(problem.spec.heads);
}

}  // namespace

NaiveAttention::NaiveAttention(std::shared_ptr<detail::Device> device)
    : device_(std::move(device)),
      widen_(load_tool_kernel(*device_, "naive_widen", naive_threads, std::string(Widen_source) + widen_source)),
      attend_(load_tool_kernel(*device_, "naive_attend", naive_threads, std::string(Attend_source) + attend_source)) {}

bool NaiveAttention::computes(const Problem& problem) {
  const Spec& spec = problem.spec;
  const AttentionArgs& args = problem.args;
  const int factor_rank = std::max({args.q_scale.rank, args.k_scale.rank, args.v_scale.rank, args.alibi_slopes.rank});
  return spec.mask.custom == CustomMask::none && !detail::has_hooks(spec) && !spec.select && !spec.bias &&
         !args.k_block_scales && !args.q_rope && factor_rank < 2;
}

Expected NaiveAttention::attend(const Problem& problem, const DeviceProblem& placed) const {
  const Spec& spec = problem.spec;
  if (!computes(problem)) detail::fail(ErrorCode::unsupported, "the naive kernel lacks a feature of this problem");
  const AttentionArgs& args = placed.args;
  const Tensor& v_cache = spec.shared_kv ? args.k : args.v;
  const int v_dim = *spec.v_head_dim;

  Tokens q_tokens;
  Tokens k_tokens;
  Tokens v_tokens;
  std::vector<Attend::Query> queries;
  for (const Request& request : live_requests(spec, problem.batch)) {
    const int first_key = static_cast<int>(k_tokens.positions.size());
    for (const KeyRange range : request.seen_keys()) {
      for (int j = range.begin; j < range.end; ++j) {
        k_tokens.add(request.key(args.k, j), j);
        v_tokens.add(request.key(v_cache, j, true), j);
      }
    }
    for (int i = 0; i < request.q_len; ++i) {
      q_tokens.add(request.rows(args.q).select(0, i), request.position(i));
      const auto [sinks, rest] = request.visible_keys(i);
      queries.push_back({.first_key = first_key,
                         .keys = static_cast<int>(k_tokens.positions.size()) - first_key,
                         .first_visible = sinks.begin < sinks.end ? sinks.begin : rest.begin,
                         .last_visible = std::max(sinks.end, rest.end) - 1,
                         .position = request.position(i)});
    }
  }

  Scratch scratch(device_);
  Widen q = widening(scratch, q_tokens, args.q, spec.head_dim, problem.args.q_scale);
  Widen k = widening(scratch, k_tokens, args.k, spec.head_dim, problem.args.k_scale);
  Widen v = widening(scratch, v_tokens, v_cache, v_dim, spec.shared_kv ? problem.args.k_scale : problem.args.v_scale);
  add_rotation(scratch, spec, q);
  add_rotation(scratch, spec, k);
  const auto widen = [&](Widen& p, std::int64_t token, std::int64_t head, std::int64_t channel) {
    p.to_token = token;
    p.to_head = head;
    p.to_channel = channel;
    launch(*widen_, 8 * device_->info().sms, p);
  };
  widen(q, q.heads * q.dim, q.dim, 1);
  widen(k, 1, k.dim * k.count, k.count);
  widen(v, v.dim, v.count * v.dim, 1);

  const std::int64_t rows = q.count * spec.heads;
  const Attend p{
      .queries = scratch.put(queries),
      .key_indices = k.positions,
      .q = q.to,
      .k = k.to,
      .v = v.to,
      .sinks = scratch.put_floats(spec.sinks ? values(problem.args.sinks) : std::vector<double>(spec.heads, -INFINITY)),
      .slopes = scratch.put_floats(slopes_of(problem)),
      .out = scratch.floats(rows * v_dim),
      .lse = scratch.floats(rows),
      .rows = rows,
      .keys = k.count,
      .heads = spec.heads,
      .group = spec.heads / *spec.kv_heads,
      .dim = spec.head_dim,
      .v_dim = v_dim,
      .window = spec.mask.window.value_or(0),
      .sink_tokens = spec.mask.sink_tokens.value_or(0),
      .chunk = spec.mask.chunk.value_or(0),
      .scale = static_cast<float>(*spec.scale),
      .softcap = static_cast<float>(spec.softcap.value_or(0)),
  };
  launch(*attend_, static_cast<int>(detail::ceil_div<std::int64_t>(rows, naive_threads / 32)), p);
  return {.rows = all_rows(problem), .out = scratch.fetch(p.out, rows * v_dim), .lse = scratch.fetch(p.lse, rows)};
}

}  // namespace attnjit::reference
