#include "reference/attend.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "reference/numbers.h"
#include "reference/parallel.h"
#include "reference/stored_row.h"
#include "spec/rope.h"
#include "spec/traits.h"
#include "support/fail.h"

namespace attnjit::reference {
namespace {

/// The real values of the keys that some query sees, for one request and KV head.
struct Keys {
  std::vector<int> indices;
  std::vector<double> k;  ///< `[keys, head_dim]`, rotated.
  std::vector<double> v;  ///< `[keys, v_head_dim]`
};

class Attention {
 public:
  Attention(const Problem& problem, const Hooks& hooks)
      : spec_(problem.spec), args_(problem.args), hooks_(hooks), slopes_(default_alibi_slopes(spec_.heads)) {
    if (detail::rotates_on_read(spec_)) rope_ = detail::rope_frequencies(spec_.position_encoding);
  }

  int kv_head_of(int head) const { return head / detail::group_size(spec_); }

  Keys read_keys(const Request& request, int kv_head) const {
    Keys keys;
    for (const KeyRange range : request.seen_keys()) {
      for (int j = range.begin; j < range.end; ++j) keys.indices.push_back(j);
    }
    const std::size_t dim = spec_.head_dim;
    const std::size_t v_dim = *spec_.v_head_dim;
    keys.k.resize(keys.indices.size() * dim);
    keys.v.resize(keys.indices.size() * v_dim);
    for (std::size_t n = 0; n < keys.indices.size(); ++n) {
      const int j = keys.indices[n];
      const std::span k(&keys.k[n * dim], dim);
      const std::span v(&keys.v[n * v_dim], v_dim);
      read_cache(request, j, kv_head, false, k);
      if (spec_.shared_kv) {
        std::copy_n(k.begin(), v_dim, v.begin());
      } else {
        read_cache(request, j, kv_head, true, v);
      }
      rotate(k, j);
    }
    return keys;
  }

  /// Writes the row's `out`, which starts as zeros, and returns its `lse`.
  double attend_row(const Request& request, const Keys& keys, const Row& row, std::span<double> out) const {
    const int p = request.position(row.query);
    const std::vector<double> q = read_query(request, row, p);

    std::vector<double> logits(keys.indices.size(), -INFINITY);
    std::vector<int> units = spec_.select ? request.entries(row.query, row.head) : std::vector<int>();
    std::ranges::sort(units);
    Site site{row.request, row.head, p, 0, row.query, request.q_len, request.kv_len};
    for (std::size_t n = 0; n < logits.size(); ++n) {
      site.kv_pos = keys.indices[n];
      if (spec_.select && !std::ranges::binary_search(units, site.kv_pos / spec_.select->unit)) continue;
      if (!visible(request, row.query, site)) continue;
      logits[n] = logit(std::inner_product(q.begin(), q.end(), &keys.k[n * q.size()], 0.0), site);
    }
    if (hooks_.whole_row) hooks_.whole_row(site, keys.indices, logits);

    const double sink = spec_.sinks ? get(args_.sinks, {row.head}) : -INFINITY;
    double peak = sink;
    for (const double z : logits) peak = z > peak || std::isnan(z) ? z : peak;
    if (peak == -INFINITY) return -INFINITY;

    double total = std::exp(sink - peak);
    for (std::size_t n = 0; n < logits.size(); ++n) {
      if (logits[n] == -INFINITY) continue;
      const double weight = std::exp(logits[n] - peak);
      const double* v = &keys.v[n * out.size()];
      total += weight;
      for (std::size_t c = 0; c < out.size(); ++c) out[c] += weight * v[c];
    }
    for (double& value : out) value /= total;
    return peak + std::log(total);
  }

 private:
  bool visible(const Request& request, int i, const Site& site) const {
    return request.sees(i, site.q_pos, site.kv_pos) && custom_bit(request, i, site.kv_pos) &&
           (!hooks_.mask_mod || hooks_.mask_mod(site));
  }

  bool custom_bit(const Request& request, int i, int j) const {
    if (spec_.mask.custom == CustomMask::none) return true;
    const int width = spec_.mask.custom == CustomMask::tail ? request.q_len : request.kv_len;
    const int column = j - (request.kv_len - width);
    if (column < 0) return true;
    const std::int64_t bit = std::int64_t{i} * width + column;
    const std::byte byte = *address(args_.mask_bits, {get_int(args_.mask_indptr, {request.index}) + bit / 8});
    return (static_cast<int>(byte) >> bit % 8 & 1) != 0;
  }

  double logit(double dot, const Site& site) const {
    double z = *spec_.scale * dot;
    if (spec_.softcap) z = *spec_.softcap * std::tanh(z / *spec_.softcap);
    if (detail::has_alibi(spec_)) {
      const Tensor& given = args_.alibi_slopes;
      const double slope = given ? factor_of(given, site.request, site.head) : slopes_[site.head];
      z -= slope * std::abs(static_cast<double>(site.q_pos) - site.kv_pos);
    }
    if (spec_.bias) z += bias_at(site);
    if (z == -INFINITY) return z;
    return hooks_.score_mod ? hooks_.score_mod(z, site) : z;
  }

  double bias_at(const Site& site) const {
    const Tensor& bias = args_.bias;
    const auto index = [&](int dim, int at) { return bias.shape[dim] == 1 ? 0 : at; };
    const std::byte* element =
        address(bias, {index(0, site.request), index(1, site.head), index(2, site.q_index), index(3, site.kv_pos)});
    if (!hooks_.fetch) return decode(bias.dtype, element);
    std::vector<std::byte> fetched(element_bytes(bias.dtype));
    hooks_.fetch(element, fetched);
    return decode(bias.dtype, fetched.data());
  }

  void rotate(std::span<double> x, int position) const {
    const PositionEncoding& rope = spec_.position_encoding;
    const bool interleaved = rope.pairing == RopePairing::interleaved;
    const std::size_t pairs = rope_.radians.size();
    for (std::size_t pair = 0; pair < pairs; ++pair) {
      const std::size_t first = rope.offset + (interleaved ? 2 * pair : pair);
      const std::size_t second = first + (interleaved ? 1 : pairs);
      const double cos = rope_.factor * std::cos(position * rope_.radians[pair]);
      const double sin = rope_.factor * std::sin(position * rope_.radians[pair]);
      const double a = x[first];
      const double b = x[second];
      x[first] = a * cos - b * sin;
      x[second] = b * cos + a * sin;
    }
  }

  std::vector<double> read_query(const Request& request, const Row& row, int position) const {
    std::vector<double> q(spec_.head_dim);
    std::span<double> rest = q;
    for (const Tensor* part : {&args_.q, &args_.q_rope}) {
      if (!*part) continue;
      const Tensor heads = request.rows(*part).select(0, row.query);
      decode(heads.dtype, stored_row(heads, row.head).data(), rest.first(heads.shape[1]));
      rest = rest.subspan(heads.shape[1]);
    }
    const double scale = factor_of(args_.q_scale, row.request, kv_head_of(row.head));
    for (double& value : q) value *= scale;
    rotate(q, position);
    return q;
  }

  void read_cache(const Request& request, int j, int kv_head, bool of_v, std::span<double> to) const {
    const auto row = [&](const Tensor& k, const Tensor& v) {
      const Tensor& cache = of_v ? v : k;
      return cache ? stored_row(request.key(cache, j, of_v), kv_head) : std::vector<std::byte>();
    };
    decode_row(spec_, {row(args_.k, args_.v), row(args_.k_block_scales, args_.v_block_scales), row(args_.k_tail, {})},
               to);
    const double scale = factor_of(of_v ? args_.v_scale : args_.k_scale, request.index, kv_head);
    for (double& value : to) value *= scale;
  }

  /// One row of a `[heads, channels]` view.
  std::vector<std::byte> stored_row(const Tensor& heads, int head) const {
    if (!hooks_.fetch) return bytes(heads.select(0, head));
    std::vector<std::byte> row(heads.shape[1] * element_bytes(heads.dtype));
    hooks_.fetch(address(heads, {head}), row);
    return row;
  }

  const Spec& spec_;
  const AttentionArgs& args_;
  const Hooks& hooks_;
  std::vector<double> slopes_;
  detail::RopeFrequencies rope_;  ///< Empty unless attention rotates.
};

std::set<int> ends_and_middle(int count) { return {0, count / 2, count - 1}; }

}  // namespace

std::vector<Row> all_rows(const Problem& problem) {
  std::vector<Row> rows;
  for (const Request& request : live_requests(problem)) {
    for (int query = 0; query < request.q_len; ++query) {
      for (int head = 0; head < problem.spec.heads; ++head) rows.push_back({request.index, query, head});
    }
  }
  return rows;
}

std::vector<Row> sample_rows(const Problem& problem) {
  std::vector<Request> requests = live_requests(problem);
  std::erase_if(requests, [](const Request& request) { return request.q_len == 0; });
  std::vector<Row> rows;
  if (requests.empty()) return rows;
  for (const int n : ends_and_middle(static_cast<int>(requests.size()))) {
    for (const int query : ends_and_middle(requests[n].q_len)) {
      for (const int head : std::set{0, problem.spec.heads - 1}) rows.push_back({requests[n].index, query, head});
    }
  }
  return rows;
}

Expected attend(const Problem& problem, const Hooks& hooks) { return attend_rows(problem, all_rows(problem), hooks); }

Expected attend_rows(const Problem& problem, std::vector<Row> rows, const Hooks& hooks) {
  const Spec& spec = problem.spec;
  const bool has_twins =
      spec.score_mod.empty() != bool{hooks.score_mod} && spec.mask_mod.empty() != bool{hooks.mask_mod};
  if (!has_twins && !hooks.whole_row) {
    detail::refuse("the reference needs a C++ twin of each hook that the spec has, and of no other");
  }
  const Attention attention(problem, hooks);

  std::map<std::pair<int, int>, std::vector<std::size_t>> by_keys;
  for (std::size_t n = 0; n < rows.size(); ++n) {
    by_keys[{rows[n].request, attention.kv_head_of(rows[n].head)}].push_back(n);
  }
  const std::vector groups(by_keys.begin(), by_keys.end());

  const std::size_t v_dim = *spec.v_head_dim;
  std::vector<double> out(rows.size() * v_dim);
  std::vector<double> lse(rows.size());
  parallel_for(groups.size(), [&](std::size_t group) {
    const auto [index, kv_head] = groups[group].first;
    const Request request(problem, index);
    const Keys keys = attention.read_keys(request, kv_head);
    for (const std::size_t n : groups[group].second) {
      lse[n] = attention.attend_row(request, keys, rows[n], {&out[n * v_dim], v_dim});
    }
  });
  return {.rows = std::move(rows), .out = std::move(out), .lse = std::move(lse)};
}

double factor_of(const Tensor& factors, int request, int head) {
  if (!factors) return 1;
  const Tensor own = factors.rank == 2 ? factors.select(0, factors.shape[0] == 1 ? 0 : request) : factors;
  return get(own, {own.shape[0] == 1 ? 0 : head});
}

std::vector<double> default_alibi_slopes(int heads) {
  const int n = static_cast<int>(std::bit_floor(static_cast<unsigned>(heads)));
  std::vector<double> slopes(heads);
  for (int h = 0; h < heads; ++h) slopes[h] = std::exp2(h < n ? -8.0 * (h + 1) / n : -4.0 * (2 * (h - n) + 1) / n);
  return slopes;
}

}  // namespace attnjit::reference
