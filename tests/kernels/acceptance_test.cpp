// The acceptance suite: grids of serving shapes, judged element by element. Each point of a grid is a spec of its own
// to compile, so all of them run only with ATTNJIT_TEST_ALL=1. Otherwise a GPU runs a sample, and the emulator a few.

#include <algorithm>
#include <cstring>

#include "kernels/check.h"
#include "spec/traits.h"
#include "support/formatted.h"

namespace attnjit::test {
namespace {

using reference::KeyForm;

constexpr std::string_view emulated_sample[] = {
    "Paged.plain_kv4_page16_dim64_causal_group8/hopper",      "Paged.rope_kv8_page1_dim128_full_group4/portable",
    "Paged.e4m3_kv32_page1_dim64_causal_group1/hopper",       "Contiguous.rope_kv4_page0_dim64_causal_group8/hopper",
    "Long.plain_kv1_page1_dim64_causal_group3/hopper",        "Long.e5m2_kv1_page16_dim64_full_group1/portable",
    "NearlyEmpty.plain_kv1_page16_dim128_full_group8/hopper", "Sinks.f16_kv8_page32_dim64_causal_group4/hopper",
};

// A spec apart from its query heads.
struct Layer {
  std::string form;  ///< "plain" f16, "rope" on read, an "e4m3" or "e5m2" cache, or with sinks, "f16" or "bf16".
  int kv_heads;
  int page_size;
  int dim;
  bool causal;

  std::string name() const {
    return formatted("{}_kv{}_page{}_dim{}_{}", form, kv_heads, page_size, dim, causal ? "causal" : "full");
  }

  Spec spec(int group) const {
    Spec spec{.heads = kv_heads * group,
              .kv_heads = kv_heads,
              .head_dim = dim,
              .dtype = DType::f16,
              .page_size = page_size,
              .mask = {.causal = causal}};
    if (form == "rope") spec.position_encoding.type = PositionType::rope;
    if (form == "e4m3") spec.kv_dtype = DType::fp8_e4m3;
    if (form == "e5m2") spec.kv_dtype = DType::fp8_e5m2;
    if (form == "f16" || form == "bf16") {
      spec.dtype = parse_dtype(form);
      spec.scale = 1;
      spec.sinks = true;
    }
    return spec.resolved();
  }
};

// Long rows average to values far below the absolute tolerance, so each row's relative error is bounded as well.
reference::Tolerance tolerance_of(const Spec& spec) {
  reference::Tolerance tolerance = reference::element_tolerance(spec);
  tolerance.row = reference::row_tolerance(spec).row;
  if (detail::rotates_on_read(spec)) tolerance.element_share = 0.99;
  return tolerance;
}

void expect_accepted(const Rig& rig, const Dispatch& attention, const Problem& problem, int runs = 1) {
  DeviceProblem placed(rig.device, problem);
  const reference::Expected expected = expected_of(rig, problem, placed);
  std::vector<Result> results;
  {
    const auto turn = rig.exclusive();
    const Schedule step = attention.schedule(placed.batch, placed.capacity, placed.workspace(attention));
    for (int i = 0; i < runs; ++i) {
      placed.poison_outputs();
      attention.run(step, placed.args);
      results.push_back(placed.result());
    }
  }
  for (const Result& result : results) ASSERT_TRUE(matches(problem, result, expected, tolerance_of(problem.spec)));
}

// Each suite is a function of a layer and of the group sizes to try with it.
using Groups = std::vector<int>;

class Lengths {
 public:
  explicit Lengths(const Layer& layer) : seed_(layer.kv_heads * 1000 + layer.dim + layer.page_size) {}
  int between(int least, int most) {
    return least + static_cast<int>(reference::random_bits(seed_, drawn_++) % (most - least + 1));
  }

 private:
  std::uint64_t seed_;
  std::uint64_t drawn_ = 0;
};

void paged(const Rig& rig, const Layer& layer, const Groups& groups) {
  const Dispatch attention = rig.load(layer.spec(groups[0]));
  Lengths lengths(layer);
  Requests whole(7);
  for (auto& [q_len, kv_len, shared_keys] : whole) q_len = kv_len = lengths.between(1, 64);
  expect_accepted(rig, attention, generate(attention.spec(), whole, {.keys = KeyForm::csr}));

  Requests one_asks(9);
  for (auto& request : one_asks) request.kv_len = lengths.between(15, 257);
  for (int asking = 0; asking < 9; asking += rig.large() ? 1 : 9) {
    one_asks[asking].q_len = lengths.between(1, 15);
    expect_accepted(rig, attention, generate(attention.spec(), one_asks, {.keys = KeyForm::csr}), 10);
    one_asks[asking].q_len = 0;
  }
}

void contiguous(const Rig& rig, const Layer& layer, const Groups& groups) {
  const Dispatch attention = rig.load(layer.spec(groups[0]));
  Lengths lengths(layer);
  Requests requests(9);
  for (auto& request : requests) request = {lengths.between(10, 15), lengths.between(128, 2048)};
  expect_accepted(rig, attention, generate(attention.spec(), requests));
}

// The cache and the reference are the costly parts, so they are made once, for the largest group. Each smaller group
// takes the first query heads of each KV head.
void long_context(const Rig& rig, const Layer& layer, const Groups& groups) {
  constexpr int q_len = 33;
  const int widest = groups.back();
  const Problem whole = generate(layer.spec(widest), {{q_len, 32768}}, {.keys = KeyForm::csr});
  DeviceProblem placed(rig.device, whole);
  const reference::Expected all = expected_of(rig, whole, placed);

  for (const int group : groups) {
    Problem part = whole;
    part.spec = layer.spec(group);
    part.args.q = part.memory.allocate(DType::f16, {q_len, part.spec.heads, layer.dim});
    part.args.out = part.memory.allocate(DType::f16, {q_len, part.spec.heads, layer.dim});
    part.args.lse = part.memory.allocate(DType::f32, {q_len, part.spec.heads});
    reference::Expected expected;
    for (std::size_t n = 0; n < all.rows.size(); ++n) {
      const auto [request, query, head] = all.rows[n];
      if (head % widest >= group) continue;
      const int own_head = head / widest * group + head % widest;
      std::memcpy(reference::address(part.args.q, {query, own_head}), reference::address(whole.args.q, {query, head}),
                  2 * layer.dim);
      expected.rows.push_back({request, query, own_head});
      expected.out.insert(expected.out.end(), all.out.begin() + n * layer.dim, all.out.begin() + (n + 1) * layer.dim);
      expected.lse.push_back(all.lse[n]);
    }
    placed.args.q = placed.memory.upload(part.memory, part.args.q);
    placed.args.out = placed.memory.mirror(part.memory, part.args.out);
    placed.args.lse = placed.memory.mirror(part.memory, part.args.lse);
    EXPECT_TRUE(matches(part, run(rig, rig.load(part.spec), placed), expected, tolerance_of(part.spec)));
  }
}

void nearly_empty(const Rig& rig, const Layer& layer, const Groups& groups) {
  Lengths lengths(layer);
  for (const int group : groups) {
    const Dispatch attention = rig.load(layer.spec(group));
    for (const int count : {1, 4, 7, 11, 19, 37, 99}) {
      for (const int most_keys : {0, 3}) {
        Requests requests(count);
        for (auto& request : requests) request = {lengths.between(1, 3), lengths.between(0, most_keys)};
        expect_accepted(rig, attention, generate(attention.spec(), requests, {.keys = KeyForm::csr}));
      }
    }
  }
}

void sinks(const Rig& rig, const Layer& layer, const Groups& groups) {
  const Dispatch attention = rig.load(layer.spec(groups[0]));
  for (const int batch : {1, 4, 16}) {
    for (const int length : {32, 128, 1024}) {
      for (const int q_len : {1, length}) {
        const int most_pairs = settings().all ? 1 << 24 : rig.large() ? 1 << 20 : 1 << 14;
        if (batch * q_len * length > most_pairs) continue;
        const ProblemOptions options{.cache = reference::CacheLayout::hnd, .min_sink = 0};
        expect_accepted(rig, attention, generate(attention.spec(), Requests(batch, {q_len, length}), options));
      }
    }
  }
}

struct Suite {
  const char* name;
  void (*check)(const Rig&, const Layer&, const Groups&);
  std::vector<std::string> forms;
  std::vector<int> kv_heads;
  Groups groups;  ///< Empty for 32 query heads.
  std::vector<int> page_sizes;
  std::vector<int> dims;
  std::vector<bool> causal;
  int sample_step;  ///< A GPU's sample has one point in this many, and a third as many for the portable family.
};

bool chosen(const Suite& suite, const Layer& layer, int group, Families family) {
  const bool hopper = family == Families::hopper;
  const std::string point =
      formatted("{}.{}_group{}/{}", suite.name, layer.name(), group, hopper ? "hopper" : "portable");
  if (settings().all || std::ranges::count(emulated_sample, point) > 0) return true;
  std::uint64_t hash = 0;
  for (const char c : point) hash = reference::random_bits(hash, c);
  return settings().large() && hash % (suite.sample_step * (hopper ? 1 : 3)) == 0;
}

void add_tests(const Suite& suite, const Layer& layer) {
  for (const Families family : {Families::hopper, Families::portable}) {
    Groups groups = suite.groups.empty() ? Groups{32 / layer.kv_heads} : suite.groups;
    std::erase_if(groups, [&](int group) { return !chosen(suite, layer, group, family); });
    if (groups.empty()) continue;
    const auto body = [check = suite.check, layer, groups](const Rig& rig) { check(rig, layer, groups); };
    add_device_test(suite.name, layer.name(), body, family);
  }
}

const bool acceptance_tests_added = [] {
  const std::vector<std::string> all_forms = {"plain", "rope", "e4m3", "e5m2"};
  const Suite suites[] = {
      {"Sinks", sinks, {"f16", "bf16"}, {8, 32}, {}, {32}, {64, 128}, {true}, 1},
      {"Long", long_context, all_forms, {1, 2, 8}, {1, 3, 4, 5, 6, 7, 8}, {1, 16}, {64, 128, 256}, {true, false}, 40},
      {"Paged", paged, all_forms, {4, 8, 32}, {}, {1, 16}, {64, 128, 256}, {true, false}, 8},
      {"Contiguous", contiguous, {"plain", "rope"}, {4, 8, 32}, {}, {0}, {64, 128, 256}, {true, false}, 6},
      {"NearlyEmpty", nearly_empty, {"plain"}, {1, 4}, {1, 8}, {16}, {128}, {false}, 1},
  };
  for (const Suite& suite : suites) {
    for (const std::string& form : suite.forms) {
      for (const int kv_heads : suite.kv_heads) {
        for (const int page_size : suite.page_sizes) {
          for (const int dim : suite.dims) {
            for (const bool causal : suite.causal) add_tests(suite, {form, kv_heads, page_size, dim, causal});
          }
        }
      }
    }
  }
  return true;
}();

}  // namespace
}  // namespace attnjit::test
