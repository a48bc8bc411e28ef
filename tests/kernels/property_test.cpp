// Whatever the validator accepts is computed correctly: specs, targets, batches and capacities drawn from a seed.
#include <algorithm>
#include <cmath>

#include "attnjit/error.h"
#include "kernels/check.h"
#include "spec/traits.h"
#include "support/concurrent.h"

namespace attnjit::test {
namespace {

using reference::QueryLayout;
using reference::Site;

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : seed_(reference::random_bits(seed, 0)) {}

  int between(int least, int most) {
    return least + static_cast<int>(reference::random_bits(seed_, rolls_++) % (most - least + 1));
  }
  bool one_in(int count) { return between(1, count) == 1; }
  /// From 1 to `most`, with each order of magnitude about as likely as the next.
  int size(int most) { return static_cast<int>(std::pow(most + 0.99, between(0, 1000) / 1000.0)); }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[between(0, static_cast<int>(choices.size()) - 1)];
  }

 private:
  std::uint64_t seed_;
  std::uint64_t rolls_ = 0;
};

int draw_dim(Dice& dice) {
  return dice.one_in(2) ? dice.pick({64, 128, 256}) : 8 * dice.between(1, dice.pick({24, 64}));
}

PositionEncoding draw_rope(Dice& dice, int head_dim) {
  PositionEncoding rope{.type = PositionType::rope, .theta = dice.pick({100.0, 1e4, 1e6})};
  const int step = dice.pick({2, 16});
  if (dice.one_in(2)) rope.dim = step * dice.between(1, std::max(head_dim / step, 1));
  if (rope.dim && *rope.dim < head_dim)
    rope.offset = dice.pick({0, head_dim - *rope.dim, dice.between(0, head_dim - *rope.dim)});
  rope.pairing = dice.pick({RopePairing::half, RopePairing::interleaved});
  if (dice.one_in(8)) rope.apply = RopeApply::on_write;
  if (dice.one_in(3)) rope.scaling = {.rope_type = RopeType::yarn, .factor = 4, .original_max_position_embeddings = 64};
  return rope;
}

constexpr const char* score_mod =
    "score * (1.0f - 0.0625f * (head % 5)) + 0.25f * ((q_index - kv_pos + request + kv_len) & 3)";
// Its tiles are empty, full and partial.
constexpr const char* mask_mod =
    "(kv_pos / 200 + q_len) % 3 == 0 || ((kv_pos / 200 + q_len) % 3 == 1 && ((q_pos + 3 * kv_pos + head + request) & "
    "7) != 0)";

reference::Hooks hooks_of(const Spec& spec) {
  reference::Hooks hooks;
  if (!spec.score_mod.empty()) {
    hooks.score_mod = [](double score, const Site& at) {
      return score * (1 - 0.0625 * (at.head % 5)) + 0.25 * ((at.q_index - at.kv_pos + at.request + at.kv_len) & 3);
    };
  }
  if (!spec.mask_mod.empty()) {
    hooks.mask_mod = [](const Site& at) {
      const int kind = (at.kv_pos / 200 + at.q_len) % 3;
      return kind == 0 || (kind == 1 && ((at.q_pos + 3 * at.kv_pos + at.head + at.request) & 7) != 0);
    };
  }
  return hooks;
}

Spec draw_unchecked_spec(Dice& dice) {
  using enum DType;
  Spec spec;
  spec.kv_heads = dice.size(4);
  spec.heads = *spec.kv_heads * dice.size(dice.pick({8, 8, 8, 140 / *spec.kv_heads}));
  spec.head_dim = draw_dim(dice);
  if (dice.one_in(4)) spec.v_head_dim = draw_dim(dice);
  spec.shared_kv = dice.one_in(6);
  if (spec.shared_kv && dice.one_in(2)) std::tie(spec.head_dim, spec.v_head_dim) = std::pair(576, 512);
  spec.dtype = dice.pick({f16, f16, f16, bf16, bf16, bf16, fp8_e4m3});
  if (dice.one_in(3)) spec.kv_dtype = dice.pick({fp8_e4m3, fp8_e5m2, int8, nvfp4});
  if (dice.one_in(4)) spec.out_dtype = dice.pick({f16, bf16});
  spec.page_size = dice.pick({0, 1, 16, 1 << dice.between(1, 9), dice.size(300)});

  spec.mask.causal = !dice.one_in(3);
  if (dice.one_in(3)) spec.mask.window = dice.size(600);
  if (spec.mask.window && dice.one_in(2)) spec.mask.sink_tokens = dice.size(200);
  if (dice.one_in(5)) spec.mask.chunk = dice.size(600);
  if (dice.one_in(4)) spec.mask.custom = dice.pick({CustomMask::full, CustomMask::tail});
  if (dice.one_in(3)) spec.scale = dice.between(2, 15) / 10.0 / std::sqrt(spec.head_dim);
  if (dice.one_in(5)) spec.softcap = dice.size(50);
  spec.sinks = dice.one_in(3);
  if (dice.one_in(5)) spec.position_encoding.type = PositionType::alibi;
  if (dice.one_in(4)) spec.position_encoding = draw_rope(dice, spec.head_dim);
  // Rotating rounds q and k once more, which a row of `out` cannot hide if its few channels cancel by chance.
  if (detail::rotates_on_read(spec) && spec.v_head_dim.value_or(spec.head_dim) == 8) spec.v_head_dim = 16;
  if (dice.one_in(6)) spec.score_mod = score_mod;
  if (dice.one_in(6)) spec.mask_mod = mask_mod;
  spec.batch_invariant = dice.one_in(6);
  if (!spec.mask.causal && dice.one_in(2)) spec.mask.window_right = dice.size(300) - 1;
  spec.mask.range = dice.one_in(3);
  if (dice.one_in(4)) spec.bias = dice.pick({f16, bf16, f32});
  if (dice.one_in(3)) {
    const int unit = dice.pick({1, 4, 32, 64, 128, 256, dice.between(32, 256), dice.size(32)});
    spec.select = {.count = dice.size(std::max(12, 400 / unit)),
                   .unit = unit,
                   .per = dice.pick({SelectPer::query, SelectPer::kv_head, SelectPer::head}),
                   .queries = dice.pick({1, 64, 128, dice.size(300)})};
  }
  if ((spec.kv_dtype == fp8_e4m3 || spec.kv_dtype == int8) && dice.one_in(2)) {
    spec.kv_scales = {.type = dice.pick({ScaleType::f32, ScaleType::e8m0})};
    if (dice.one_in(2)) spec.kv_scales->block = dice.pick({32, 64, 128});
    if (spec.shared_kv && dice.one_in(2)) spec.kv_scales->tail = 64;
  }
  return spec;
}

Spec draw_spec(Dice& dice) {
  while (true) {
    try {
      return draw_unchecked_spec(dice).resolved();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::invalid_spec) throw;
    }
  }
}

// Short requests, each of which starts with some pages of the one before.
Requests draw_branches(Dice& dice, const Spec& spec) {
  Requests requests(spec.heads * spec.head_dim > 4096 ? 3 : dice.between(2, 12));
  const int usual_q_len = dice.pick({1, 1, 2, 5});
  for (auto& [q_len, kv_len, shared_keys] : requests) {
    q_len = dice.one_in(5) ? dice.between(0, 3) : usual_q_len;
    shared_keys = dice.pick({0, 300, 600, 600, dice.between(0, 800)});
    kv_len = shared_keys + dice.pick({0, q_len, dice.between(1, 600)});
  }
  return requests;
}

// Wide layers get shorter requests, so that every batch takes about as long.
Requests draw_requests(Dice& dice, const Spec& spec, bool large) {
  int budget = (large ? 400'000'000 : 60'000'000) / (spec.heads * (spec.head_dim + *spec.v_head_dim));
  // Heads or queries with lists of their own leave most rows of a tile empty, and a bias is as large as the scores.
  if (spec.select || spec.bias) budget /= 4;
  Requests requests(dice.size(12));
  for (auto& [q_len, kv_len, shared_keys] : requests) {
    kv_len = dice.one_in(12) ? 0 : dice.pick({dice.size(large ? 9000 : 1500), dice.between(1, 400)});
    q_len = dice.pick({0, 1, 1, dice.size(16), dice.size(300), kv_len, kv_len});
    q_len = std::min(q_len, 1 + budget / static_cast<int>(requests.size()) / (kv_len + 64));
  }
  return requests;
}

ProblemOptions draw_options(Dice& dice, const Spec& spec) {
  using enum reference::KeyForm;
  using Scales = ProblemOptions::Scales;
  const bool has_pages = spec.page_size > 0;
  return {.seed = static_cast<std::uint64_t>(dice.between(0, 1 << 30)),
          .keys = has_pages ? dice.pick({block_table, csr}) : dice.pick({contiguous, linear, linear_rows}),
          .cache = dice.pick({reference::CacheLayout::nhd, reference::CacheLayout::hnd}),
          .joint_kv = !spec.shared_kv && spec.head_dim == spec.v_head_dim && dice.one_in(3),
          .own_v_table = has_pages && !spec.shared_kv && dice.one_in(4),
          .queries = dice.pick({QueryLayout::thd, QueryLayout::thd, QueryLayout::bshd, QueryLayout::sbhd}),
          .fused_qkv = dice.one_in(4),
          .split_q = spec.shared_kv && spec.head_dim > spec.v_head_dim && dice.one_in(2),
          .offset = dice.pick({0, 3}),
          .padding_rows = dice.pick({0, 2}),
          .dead_requests = dice.one_in(4) ? std::optional(dice.between(0, 2)) : std::nullopt,
          .zero_padding = !dice.one_in(4),
          .lse = !dice.one_in(4),
          .q_positions = detail::uses_positions(spec) && dice.one_in(3),
          .alibi_slopes = detail::has_alibi(spec) && dice.one_in(2),
          .scales = dice.pick({Scales::per_tensor, Scales::per_head}),
          .mask_density = dice.pick({0.03, 0.6, 1.0}),
          .unused_rows = dice.one_in(4) ? std::optional(dice.between(0, 5)) : std::nullopt,
          .factors_by_request = dice.one_in(3),
          .bias = static_cast<reference::BiasLayout>(dice.between(0, 3)),
          .list_lens = dice.one_in(2)};
}

void check_drawn_case(std::uint64_t seed) {
  using enum Arch;
  Dice dice(seed);
  const Arch arch = dice.one_in(2) ? sm_90a : dice.pick({sm_80, sm_86, sm_89, sm_100, sm_120});
  const Rig rig(arch, "Property.Seed" + std::to_string(seed), seed, dice.pick({1, 4, 21, 132}));
  const Spec spec = draw_spec(dice);
  const Dispatch attention = load_eager(rig, spec);
  for (int batch = 0; batch < 4; ++batch) {
    const Requests requests =
        batch == 3 && spec.page_size > 0 ? draw_branches(dice, spec) : draw_requests(dice, spec, rig.large());
    Problem problem = generate(spec, requests, draw_options(dice, spec));
    if (dice.one_in(2) && !spec.batch_invariant) problem.capacity.splits = dice.size(20);
    if (dice.one_in(4)) problem.capacity.max_sms = dice.size(4);
    if (dice.one_in(3))
      problem.capacity.max_q_len = std::max(std::ranges::max(requests, {}, &reference::Lengths::q_len).q_len, 1);
    if (batch % 2 == 1) problem.capacity.prefill_keys = reference::prefill_keys(problem);
    ASSERT_TRUE(computes(rig, attention, problem, hooks_of(spec))) << name(arch) << ", batch " << batch;
  }
}

// Case n is the same wherever it is of the same size. ATTNJIT_TEST_SEED is the first one's number.
const bool property_tests_added = [] {
  const std::uint64_t count = settings().all ? 200 : settings().large() ? 32 : 8;
  for (std::uint64_t seed = settings().seed; seed < settings().seed + count; ++seed) {
    add_concurrent_test("Property", "Seed" + std::to_string(seed), [seed] { check_drawn_case(seed); });
  }
  return true;
}();

}  // namespace
}  // namespace attnjit::test
