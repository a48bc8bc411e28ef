#include "cache/write_check.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <stdexcept>

#include "reference/numbers.h"
#include "reference/parallel.h"
#include "reference/stored_row.h"
#include "runtime/tensor_fields.h"
#include "spec/rope.h"
#include "spec/traits.h"
#include "support/formatted.h"

namespace attnjit::cache_test {
namespace {

constexpr int table_positions = 1100;
constexpr std::uint8_t untouched = 0xa5;

ProblemOptions unfilled(ProblemOptions options) {
  options.fill = false;
  return options;
}

/// One head's exact values, and how far fp32 arithmetic may stray from them.
struct Head {
  std::vector<double> values;
  double slack = 0;
};

struct Angle {
  double cosine, sine;
};

struct Token {
  const Request* request;
  int index;  ///< Among the request's new tokens.
  int key;
  std::array<int, 3> position;
};

class WriteCheck {
 public:
  WriteCheck(const Rig& rig, const WriteCase& test)
      : rig_(rig),
        test_(test),
        problem_(generate(spec_of(test.spec),
                          rig.large() && !test.large_requests.empty() ? test.large_requests : test.requests,
                          unfilled(test.layout))),
        requests_(live_requests(spec_, problem_.batch)),
        stage_(rig, problem_.memory) {
    if (detail::rotates_on_write(spec_)) frequencies_ = detail::rope_frequencies(spec_.position_encoding);
    make_inputs();
    make_outputs();
    make_parameters();
    make_tokens();
  }

  void run() {
    Batch batch = test_.no_batch ? Batch{} : problem_.batch;
    if (test_.wide_offsets) batch.q_indptr = stage_.host.floats(values(batch.q_indptr), DType::int64);
    batch = stage_.up(batch);
    const Dispatch write = rig_.load(spec_, test_.operation);
    if (test_.operation == Operation::append) {
      write.append(batch, append_args());
    } else {
      write.mla_append(batch, mla_args());
    }
  }

  /// Rows that pass are copied to the host's tensors, which must then match the device's in every byte.
  void judge() {
    const std::array outputs{q_target(),           host_.k_out,          host_.k_cache, host_.v_cache,
                             host_.k_block_scales, host_.v_block_scales, host_.k_tail};
    found_ = {.k_cache = stage_.down(host_.k_cache),
              .v_cache = stage_.down(host_.v_cache),
              .q_out = stage_.down(q_target()),
              .k_out = stage_.down(host_.k_out),
              .k_block_scales = stage_.down(host_.k_block_scales),
              .v_block_scales = stage_.down(host_.v_block_scales)};
    parallel_for(tokens_.size(), [&](std::size_t n) { judge(tokens_[n]); });
    for (const Tensor& tensor : outputs) EXPECT_TRUE(stage_.matches_host(tensor));
    if (!packed_) {
      for (const Tensor& tensor : {host_.q, host_.k, host_.v}) EXPECT_TRUE(stage_.matches_host(tensor));
    }
  }

 private:
  int token_dims() const { return problem_.batch.q_lens ? 2 : 1; }
  Tensor q_target() const { return host_.q_out ? host_.q_out : host_.q; }

  /// Random values for every token and padding row, in the batch's layout.
  Tensor per_token(DType dtype, const Shape& inner) {
    Shape shape = shape_of(problem_.args.q);
    shape.resize(token_dims());
    const bool sbhd = test_.layout.queries == QueryLayout::sbhd;
    if (sbhd) std::swap(shape[0], shape[1]);
    shape.insert(shape.end(), inner.begin(), inner.end());
    const Tensor tensor = dtype == input_ ? stage_.random(dtype, shape) : stage_.host.allocate(dtype, shape, untouched);
    if (test_.every_value && dtype == input_) {
      std::iota(static_cast<std::uint16_t*>(tensor.data), static_cast<std::uint16_t*>(tensor.data) + tensor.elements(),
                0);
    }
    return sbhd ? tensor.transpose(0, 1) : tensor;
  }

  void make_inputs() {
    const int heads = spec_.heads;
    const int kv_heads = *spec_.kv_heads;
    if (test_.layout.fused_qkv) {
      packed_ = per_token(input_, {heads + 2 * kv_heads, spec_.head_dim});
      host_.q = packed_.slice(token_dims(), 0, heads);
      host_.k = packed_.slice(token_dims(), heads, heads + kv_heads);
      host_.v = packed_.slice(token_dims(), heads + kv_heads, heads + 2 * kv_heads);
      return;
    }
    if (test_.q) host_.q = per_token(input_, {heads, spec_.head_dim});
    host_.k = per_token(input_, {kv_heads, spec_.head_dim});
    if (!spec_.shared_kv) host_.v = per_token(input_, {kv_heads, *spec_.v_head_dim});
  }

  void make_outputs() {
    const AttentionArgs& reader = problem_.args;
    host_.k_cache = reader.k;
    host_.v_cache = reader.v;
    host_.k_block_scales = reader.k_block_scales;
    host_.v_block_scales = reader.v_block_scales;
    host_.k_tail = reader.k_tail;
    for (const Tensor& cache : {reader.k, reader.v, reader.k_block_scales, reader.v_block_scales, reader.k_tail}) {
      stage_.fill_buffer(cache, untouched);
    }
    if (test_.q_out) host_.q_out = per_token(spec_.dtype, {spec_.heads, spec_.head_dim});
    if (!test_.k_out) return;
    host_.k_out = packed_ ? host_.k : per_token(input_, {*spec_.kv_heads, spec_.head_dim});
  }

  void make_parameters() {
    const bool given = !test_.global_scales.empty();
    host_.q_scale = problem_.args.q_scale;
    host_.k_scale = given ? stage_.host.floats({1 / test_.global_scales[0]}) : problem_.args.k_scale;
    host_.v_scale = given ? stage_.host.floats({1 / test_.global_scales[1]}) : problem_.args.v_scale;
    if (spec_.append.bias) {
      if (host_.q) host_.q_bias = stage_.random(input_, {spec_.heads, spec_.head_dim});
      host_.k_bias = stage_.random(input_, {*spec_.kv_heads, spec_.head_dim});
      if (host_.v) host_.v_bias = stage_.random(input_, {*spec_.kv_heads, *spec_.v_head_dim});
    }
    if (spec_.append.qk_norm) {
      if (host_.q) host_.q_norm = stage_.random(input_, {spec_.head_dim});
      host_.k_norm = stage_.random(input_, {spec_.head_dim});
    }
    if (spec_.append.angles == RopeAngles::table) {
      const int pairs = *spec_.position_encoding.dim / 2;
      host_.rope_table = test_.split_table
                             ? stage_.random(test_.table_type, {table_positions, 2, pairs}).transpose(1, 2)
                             : stage_.random(test_.table_type, {table_positions, pairs, 2});
    }
  }

  int slot_of(const Request& request, int key) const {
    if (spec_.page_size > 0) return request.page(key) * spec_.page_size + key % spec_.page_size;
    const Tensor& rows = problem_.batch.cache_rows;
    return (rows ? get_int(rows, {request.index}) : request.index) * static_cast<int>(host_.k_cache.shape[1]) + key;
  }

  /// Rows that are no token keep a slot of -1 and a wild position.
  void make_tokens() {
    const int axes = spec_.append.mrope_sections.empty() ? 1 : 3;
    if (test_.slots) stage_.fill_buffer(host_.slots = per_token(*test_.slots, {}), 0xff);
    const Tensor positions = test_.positions ? per_token(*test_.positions, {axes}) : Tensor{};
    for (const Request& request : requests_) {
      for (int i = 0; i < request.q_len; ++i) {
        if (test_.slots && i % 3 == 1) continue;
        const int key = test_.slots ? request.kv_len - 1 - i : request.kv_len - request.q_len + i;
        Token token{&request, i, key, {request.position(i), request.position(i), request.position(i)}};
        if (test_.slots) set(request.rows(host_.slots), {i}, slot_of(request, key));
        for (int axis = 0; positions && axis < axes; ++axis) {
          const int limit = host_.rope_table ? table_positions : 1 << 20;
          token.position[axis] = static_cast<int>(random_bits(tokens_.size(), axis) % limit);
          set(request.rows(positions), {i, axis}, token.position[axis]);
        }
        tokens_.push_back(token);
      }
    }
    if (!positions) return;
    host_.positions = axes == 1 ? positions.select(token_dims(), 0) : positions;
    for (int dim = token_dims(); axes == 3 && dim > 0; --dim) host_.positions = host_.positions.transpose(dim, dim - 1);
  }

  AppendArgs append_args() {
    AppendArgs args = host_;
    if (packed_) {
      args.q = args.k = args.v = {};
      args.qkv = packed_;
    }
    if (test_.two_tables) {
      args.rope_cos = stage_.host.dense_copy(args.rope_table.select(2, 0));
      args.rope_sin = stage_.host.dense_copy(std::exchange(args.rope_table, {}).select(2, 1));
    }
    for (const auto& field : detail::tensor_fields<AppendArgs>) field.of(args) = stage_.up(field.of(args));
    return args;
  }

  MlaAppendArgs mla_args() {
    const auto first = [&](const Tensor& rows) { return rows.slice(rows.rank - 1, 0, *spec_.v_head_dim); };
    const auto rest = [&](const Tensor& rows) { return rows.slice(rows.rank - 1, *spec_.v_head_dim, spec_.head_dim); };
    const auto apart = [&](const Tensor& view) { return stage_.up(stage_.host.dense_copy(view)); };
    const Tensor k = host_.k.select(token_dims(), 0);
    if (host_.k_out) {  // The latent passes unchanged, and is not written back.
      for (const Token& token : tokens_)
        copy_row(row(host_.k_out, token, 0), row(host_.k, token, 0).slice(0, 0, *spec_.v_head_dim));
    }
    const AppendArgs args = append_args();
    return {.latent = apart(first(k)),
            .k_rope = apart(rest(k)),
            .cache = args.k_cache,
            .q_rope = args.q ? rest(args.q) : Tensor{},
            .q = args.q_out ? apart(first(host_.q)) : Tensor{},
            .q_out = args.q_out,
            .k_rope_out = args.k_out ? rest(args.k_out.select(token_dims(), 0)) : Tensor{},
            .slots = args.slots,
            .positions = args.positions,
            .rope_table = args.rope_table,
            .q_scale = args.q_scale,
            .k_scale = args.k_scale,
            .k_block_scales = args.k_block_scales,
            .k_tail = args.k_tail,
            .rope_cos = args.rope_cos,
            .rope_sin = args.rope_sin};
  }

  static Tensor row(const Tensor& tensor, const Token& token, int head) {
    return token.request->rows(tensor).select(0, token.index).select(0, head);
  }

  static std::vector<double> read(const Tensor& row) {
    std::vector<double> all(row.shape[0]);
    decode(row.dtype, address(row, {}), all);
    return all;
  }

  static float scale_of(const Tensor& scale, int kv_head) {
    return scale ? static_cast<float>(get(scale, {scale.shape[0] == 1 ? 0 : kv_head})) : 1;
  }

  std::vector<Angle> angles_of(const Token& token) const {
    const std::vector<int>& sections = spec_.append.mrope_sections;
    std::vector<Angle> angles;
    for (int pair = 0; pair < std::ssize(frequencies_.radians); ++pair) {
      const int axis = sections.empty() || pair < sections[0] ? 0 : pair < sections[0] + sections[1] ? 1 : 2;
      const int position = token.position[axis];
      const double angle = position * frequencies_.radians[pair];
      const Tensor& table = host_.rope_table;
      angles.push_back(table ? Angle{get(table, {position, pair, 0}), get(table, {position, pair, 1})}
                             : Angle{frequencies_.factor * std::cos(angle), frequencies_.factor * std::sin(angle)});
    }
    return angles;
  }

  Head prepare(const Tensor& input, const Tensor& bias, const Tensor& norm, const std::vector<Angle>& angles,
               int head) const {
    std::vector<double> x = read(input);
    if (bias) {
      const std::vector<double> added = read(bias.select(0, head));
      for (std::size_t j = 0; j < x.size(); ++j) x[j] = static_cast<float>(x[j] + added[j]);
    }
    if (norm) {
      const std::vector<double> weights = read(norm);
      const double mean_square = std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / static_cast<double>(x.size());
      for (std::size_t j = 0; j < x.size(); ++j)
        x[j] *= weights[j] / std::sqrt(mean_square + spec_.append.qk_norm->eps);
    }
    double largest = 0;
    for (const double value : x) largest = std::max(largest, std::abs(value));

    const PositionEncoding& rope = spec_.position_encoding;
    const bool interleaved = rope.pairing == RopePairing::interleaved;
    for (std::size_t pair = 0; pair < angles.size(); ++pair) {
      double& a = x[rope.offset + (interleaved ? 2 * pair : pair)];
      double& b = x[rope.offset + (interleaved ? 2 * pair + 1 : pair + angles.size())];
      const auto [cosine, sine] = angles[pair];
      std::tie(a, b) = std::pair(a * cosine - b * sine, b * cosine + a * sine);
    }
    const double error = !angles.empty() && !host_.rope_table ? 4e-6 : norm || !angles.empty() ? 1e-6 : 0;
    return {std::move(x), error == 0 ? 0 : error * largest};
  }

  /// Rounding and quantising never reverse an order, so a right value lies between those of the slack's two ends.
  void accept(const char* what, const Token& token, int head, const Head& exact, float scale, const Tensor& found,
              const Tensor& kept) const {
    const auto stored = [&](double value) {
      return round_to(found.dtype, static_cast<float>(round_to(rounded_, value)) * (1 / scale));
    };
    const std::vector<double> got = read(found);
    for (std::size_t j = 0; j < got.size(); ++j) {
      const double value = exact.values[j];
      const double expected = stored(value);
      if (got[j] == expected || (std::isnan(got[j]) && std::isnan(expected))) continue;
      if (stored(value - exact.slack) <= got[j] && got[j] <= stored(value + exact.slack)) continue;
      throw std::runtime_error(formatted("{} of request {}, token {}, head {}, channel {} is {}, not {} (from {})",
                                         what, token.request->index, token.index, head, j, got[j], expected, value));
    }
    copy_row(kept, found);
  }

  void accept_cached(bool of_v, const Token& token, int head, const Head& exact) const {
    if (token.key < 0) return;
    const auto cached = [&](const Tensor& k, const Tensor& v) {
      return token.request->key(of_v ? v : k, token.key, of_v).select(0, head);
    };
    const float scale = scale_of(of_v ? host_.v_scale : host_.k_scale, head);
    const Tensor kept = cached(host_.k_cache, host_.v_cache);
    if (!host_.k_block_scales) {
      return accept(of_v ? "V" : "K", token, head, exact, scale, cached(found_.k_cache, found_.v_cache), kept);
    }
    std::vector<double> rounded = of_v ? exact.values : read(row(found_.k_out, token, head));
    for (double& value : rounded) value = round_to(rounded_, value);
    if (spec_.kv_scales) {
      const reference::StoredRow stored = encode_scaled_row(spec_, rounded);
      std::ranges::copy(stored.values, address(kept, {}));
      std::ranges::copy(stored.block_scales, address(cached(host_.k_block_scales, host_.v_block_scales), {}));
      if (host_.k_tail) std::ranges::copy(stored.tail, address(cached(host_.k_tail, {}), {}));
      return;
    }
    const float global =
        test_.global_scales.empty() ? 1 / scale : static_cast<float>(test_.global_scales[of_v ? 1 : 0]);
    encode_nvfp4(rounded, global, address(kept, {}), address(cached(host_.k_block_scales, host_.v_block_scales), {}));
  }

  void judge(const Token& token) const {
    const std::vector<Angle> angles = angles_of(token);
    for (int head = 0; host_.q && head < spec_.heads; ++head) {
      const Head q = prepare(row(host_.q, token, head), host_.q_bias, host_.q_norm, angles, head);
      accept("Q", token, head, q, scale_of(host_.q_scale, head / detail::group_size(spec_)),
             row(found_.q_out, token, head), row(q_target(), token, head));
    }
    for (int head = 0; head < *spec_.kv_heads; ++head) {
      const Head k = prepare(row(host_.k, token, head), host_.k_bias, host_.k_norm, angles, head);
      if (host_.k_out)
        accept("k_out", token, head, k, 1, row(found_.k_out, token, head), row(host_.k_out, token, head));
      accept_cached(false, token, head, k);
      if (host_.v) accept_cached(true, token, head, prepare(row(host_.v, token, head), host_.v_bias, {}, {}, head));
    }
  }

  const Rig& rig_;
  const WriteCase& test_;
  const Problem problem_;
  const Spec& spec_ = problem_.spec;
  const DType input_ = *spec_.append.input_dtype;
  const DType rounded_ = spec_.dtype == DType::fp8_e4m3 ? input_ : spec_.dtype;
  const std::vector<Request> requests_;
  Stage stage_;
  detail::RopeFrequencies frequencies_;
  Tensor packed_;
  AppendArgs host_;   ///< With Q, K and V as separate views.
  AppendArgs found_;  ///< The outputs, downloaded.
  std::vector<Token> tokens_;
};

}  // namespace

void check_write(const Rig& rig, const WriteCase& test) {
  WriteCheck check(rig, test);
  check.run();
  check.judge();
}

}  // namespace attnjit::cache_test
