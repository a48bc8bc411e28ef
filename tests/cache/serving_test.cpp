// Continuous batching: requests arrive, queue for a slot, prefill, decode and leave. Every token's output must be that
// of full causal attention over its whole sequence.

#include <algorithm>
#include <cmath>
#include <optional>

#include "cache/stage.h"
#include "reference/numbers.h"
#include "support/formatted.h"
#include "support/graph.h"

namespace attnjit::cache_test {
namespace {

constexpr int slots = 4;
constexpr int layers = 2;

struct Arrival {
  int step;
  int prompt;
  int length;  ///< When it leaves.
  int first;   ///< Its first row among all requests' tokens.
};

/// A Poisson process that is faster than the slots can serve. On a GPU, some prompts end around the edge of page 256.
std::vector<Arrival> draw_arrivals(bool large) {
  std::vector<Arrival> arrivals;
  double time = 0;
  int first = 0;
  for (int n = 0; n < (large ? 12 : 6); ++n) {
    time -= std::log1p(-static_cast<double>(random_bits(1, n) >> 11) * 0x1p-53) * (large ? 1.5 : 0.4);
    const int prompt = large && n % 6 == 2 ? 250 + n : 1 + static_cast<int>(random_bits(2, n) % (large ? 64 : 9));
    const int length = prompt + (large ? 8 : 2) + static_cast<int>(random_bits(3, n) % (large ? 16 : 3));
    arrivals.push_back({static_cast<int>(time), prompt, length, first});
    first += length;
  }
  return arrivals;
}

/// One layer's inputs for all requests, and what attention over whole sequences gives. There RoPE is applied on read.
struct Layer {
  Problem whole;
  Tensor qkv;
  Expected expected;
};

Layer make_layer(Stage& stage, Spec spec, const std::vector<Arrival>& arrivals) {
  spec.kv_dtype = spec.dtype = *spec.append.input_dtype;
  spec.page_size = 0;
  spec.position_encoding.apply = RopeApply::on_read;
  std::vector<Lengths> lengths;
  lengths.reserve(arrivals.size());
  for (const Arrival& request : arrivals) lengths.push_back({request.length, request.length});
  Problem whole = generate(spec, lengths, {.lse = false, .fill = false});
  const int v_from = spec.heads + *spec.kv_heads;
  const Tensor qkv = stage.random(spec.dtype, {whole.args.q.shape[0], v_from + *spec.kv_heads, spec.head_dim}, 0.1);
  whole.args.q = qkv.slice(1, 0, spec.heads);
  whole.args.k = qkv.slice(1, spec.heads, v_from);
  whole.args.v = qkv.slice(1, v_from, qkv.shape[1]);
  return {whole, qkv, attend(whole)};
}

struct Scenario {
  Dispatch append;
  Dispatch attention;
  std::vector<Arrival> arrivals;
  std::vector<Layer> layers{};
  HostMemory host{};
};

struct Active {
  int id;
  int row;  ///< Of a linear cache.
  int done = 0;
  int q_len = 0;
};

class Engine {
 public:
  Engine(const Rig& rig, const Scenario& scenario, QueryLayout layout)
      : rig_(rig), scenario_(scenario), layout_(layout), stage_(rig, scenario.host) {
    for (const Arrival& request : scenario.arrivals) {
      max_prompt_ = std::max(max_prompt_, request.prompt);
      max_len_ = std::max(max_len_, request.length);
    }
    capacity_ = {.requests = slots, .query_tokens = slots * max_prompt_};
    workspace_.bytes = scenario.attention.workspace_bytes(capacity_);
    workspace_.data = stage_.memory.allocate_poisoned(workspace_.bytes);
    make_batch();
    for (const Layer& layer : scenario.layers) add_layer(layer);
  }

  void serve(bool graph) {
    const auto turn = rig_.exclusive();
    const std::shared_ptr<CUstream_st> stream = rig_.on_gpu ? test::make_stream() : nullptr;
    stream_ = stream.get();
    const auto captured = graph ? test::capture(stream.get(), [&] { queue_step(); }) : nullptr;
    std::size_t waited = 0;
    for (int step = 0; admitted_ < std::ssize(scenario_.arrivals) || !active_.empty(); ++step) {
      waited += admit(step);
      describe_step();
      for (const Buffers& layer : layers_) move_rows(layer.all_qkv, layer.write.qkv, true);
      if (graph) {
        detail::check(detail::driver().cuGraphLaunch(captured.get(), stream.get()), "launching a graph");
      } else {
        queue_step();
      }
      for (const Buffers& layer : layers_) move_rows(layer.all_out, layer.read.out, false);
      retire();
    }
    rig_.device->synchronize(stream_);
    EXPECT_GT(waited, 0U) << "no request had to queue";
  }

  void judge() {
    const bool fp8 = spec_.dtype == DType::fp8_e4m3;
    const double absolute = fp8 ? 2e-2 : spec_.dtype == DType::f16 ? 1e-3 : 1e-2;
    for (int n = 0; n < layers; ++n) {
      const Layer& layer = scenario_.layers[n];
      Result result;
      result.out = stage_.memory.download(layers_[n].all_out, result.memory);
      const std::vector<double> found = values(result.out);
      ASSERT_EQ(found.size(), layer.expected.out.size());
      for (std::size_t i = 0; i < found.size(); ++i) {
        const double expected = layer.expected.out[i];
        ASSERT_NEAR(found[i], expected, absolute + (fp8 ? 0.03 * std::abs(expected) : 0)) << "layer " << n << ", " << i;
      }
      // Inputs this small make those bounds loose, so each row is also held to a share of its own length.
      EXPECT_EQ(compare(layer.whole, result, layer.expected, row_tolerance(spec_)).fault, "") << "layer " << n;
    }
  }

 private:
  struct Buffers {
    Tensor all_qkv;
    Tensor all_out;
    AppendArgs write;
    AttentionArgs read;
  };

  bool padded() const { return layout_ != QueryLayout::thd; }

  Tensor poisoned(DType dtype, const Shape& shape) {
    Tensor tensor(nullptr, dtype, shape);
    tensor.data = stage_.memory.allocate_poisoned(tensor.elements() * element_bytes(dtype));
    return tensor;
  }

  Tensor per_token(DType dtype, std::int64_t heads) {
    if (layout_ == QueryLayout::thd) return poisoned(dtype, {capacity_.query_tokens, heads, spec_.head_dim});
    if (layout_ == QueryLayout::bshd) return poisoned(dtype, {slots, max_prompt_, heads, spec_.head_dim});
    return poisoned(dtype, {max_prompt_, slots, heads, spec_.head_dim}).transpose(0, 1);
  }

  int pages() const { return spec_.page_size > 0 ? slots * ((max_len_ - 1) / spec_.page_size + 1) : slots; }

  void make_batch() {
    if (spec_.page_size > 0) {
      pages_.emplace(spec_, PagedCacheOptions{pages(), slots, max_len_, padded(), {}, rig_.device});
      batch_ = pages_->batch();
      return;
    }
    const auto ints = [&](int count) { return poisoned(DType::int32, {count}); };
    batch_ = {.kv_lens = ints(slots), .cache_rows = ints(slots), .live_requests = ints(1)};
    (padded() ? batch_.q_lens : batch_.q_indptr) = ints(padded() ? slots : slots + 1);
  }

  void add_layer(const Layer& layer) {
    const int rows = spec_.page_size > 0 ? spec_.page_size : max_len_;
    const Tensor cache = poisoned(*spec_.kv_dtype, {pages(), 2, *spec_.kv_heads, rows, spec_.head_dim}).transpose(2, 3);
    AppendArgs write{.qkv = per_token(layer.qkv.dtype, layer.qkv.shape[1]),
                     .k_cache = cache.select(1, 0),
                     .v_cache = cache.select(1, 1)};
    if (spec_.dtype == DType::fp8_e4m3) {
      write.q_out = per_token(spec_.dtype, spec_.heads);
      write.q_scale = stage_.up(stage_.host.floats({0.011}));
      write.k_scale = stage_.up(stage_.host.floats({0.007}));
      write.v_scale = stage_.up(stage_.host.floats({0.005}));
    }
    const AttentionArgs read{.q = write.q_out ? write.q_out : write.qkv.slice(write.qkv.rank - 2, 0, spec_.heads),
                             .k = write.k_cache,
                             .v = write.v_cache,
                             .out = per_token(*spec_.out_dtype, spec_.heads),
                             .q_scale = write.q_scale,
                             .k_scale = write.k_scale,
                             .v_scale = write.v_scale};
    layers_.push_back({stage_.up(layer.qkv), poisoned(*spec_.out_dtype, shape_of(layer.whole.args.out)), write, read});
  }

  /// Returns whether a request is left waiting.
  bool admit(int step) {
    for (; admitted_ < std::ssize(scenario_.arrivals) && scenario_.arrivals[admitted_].step <= step; ++admitted_) {
      if (free_rows_.empty()) return true;
      active_.push_back({admitted_, free_rows_.back()});
      free_rows_.pop_back();
      if (pages_) pages_->admit(admitted_);
    }
    return false;
  }

  void describe_step() {
    std::vector<Extension> step;
    std::vector<int> queries(padded() ? 0 : 1);
    std::vector<int> kv_lens;
    std::vector<int> rows;
    for (Active& request : active_) {
      request.q_len = request.done == 0 ? scenario_.arrivals[request.id].prompt : 1;
      step.push_back({request.id, request.q_len});
      queries.push_back(request.q_len + (padded() ? 0 : queries.back()));
      kv_lens.push_back(request.done + request.q_len);
      rows.push_back(request.row);
    }
    if (pages_) {
      pages_->extend(step, stream_);
      return;
    }
    const auto upload = [&](const Tensor& to, const std::vector<int>& from) {
      if (!from.empty()) rig_.device->upload(to.data, from.data(), sizeof(int) * from.size(), stream_);
    };
    upload(padded() ? batch_.q_lens : batch_.q_indptr, queries);
    upload(batch_.kv_lens, kv_lens);
    upload(batch_.cache_rows, rows);
    upload(batch_.live_requests, {static_cast<int>(active_.size())});
  }

  void queue_step() const {
    const Schedule step = scenario_.attention.schedule(batch_, capacity_, workspace_, stream_);
    for (const Buffers& layer : layers_) {
      scenario_.append.append(batch_, layer.write, stream_);
      scenario_.attention.run(step, layer.read, stream_);
    }
  }

  /// Copies this step's tokens between a tensor of all tokens and one in the step's layout.
  void move_rows(const Tensor& all, const Tensor& in_step, bool inwards) const {
    const std::size_t bytes = all.strides[0] * element_bytes(all.dtype);
    int ragged_row = 0;
    for (int n = 0; n < std::ssize(active_); ++n) {
      for (int i = 0; i < active_[n].q_len; ++i) {
        std::byte* kept = address(all, {scenario_.arrivals[active_[n].id].first + active_[n].done + i});
        std::byte* used = padded() ? address(in_step, {n, i}) : address(in_step, {ragged_row++});
        rig_.device->copy(inwards ? used : kept, inwards ? kept : used, bytes, stream_);
      }
    }
  }

  void retire() {
    for (Active& request : active_) request.done += request.q_len;
    std::erase_if(active_, [&](const Active& request) {
      if (request.done < scenario_.arrivals[request.id].length) return false;
      free_rows_.push_back(request.row);
      if (pages_) pages_->free(request.id);
      return true;
    });
  }

  const Rig& rig_;
  const Scenario& scenario_;
  const Spec& spec_ = scenario_.attention.spec();
  QueryLayout layout_;
  Stage stage_;
  int max_prompt_ = 0;
  int max_len_ = 0;
  Capacity capacity_;
  Workspace workspace_;
  std::optional<PagedCache> pages_;
  Batch batch_;
  std::vector<Buffers> layers_;
  Stream stream_ = nullptr;
  int admitted_ = 0;
  std::vector<Active> active_;
  std::vector<int> free_rows_{2, 0, 3, 1};
};

struct ServingCase {
  std::string name;
  Spec spec;
  std::optional<QueryLayout> emulated;  ///< The one layout that runs by default in the emulator.
  bool portable = false;
};

void check_serving(const Rig& rig, const ServingCase& test) {
  const bool all = test::settings().runs_slow_cases();
  if (!all && !test.emulated) GTEST_SKIP() << "it needs a GPU, or ATTNJIT_TEST_SLOW=1";
  Scenario scenario{rig.load(test.spec, Operation::append), rig.load(test.spec), draw_arrivals(rig.large())};
  Stage stage(rig);
  for (int n = 0; n < layers; ++n) scenario.layers.push_back(make_layer(stage, test.spec, scenario.arrivals));
  scenario.host = stage.host;
  for (const QueryLayout layout : {QueryLayout::thd, QueryLayout::bshd, QueryLayout::sbhd}) {
    for (const bool graph : {false, true}) {
      if ((!all && layout != test.emulated) || (graph && !rig.on_gpu)) continue;
      SCOPED_TRACE(formatted("layout {}, {}", static_cast<int>(layout), graph ? "one graph" : "eager"));
      Engine engine(rig, scenario, layout);
      engine.serve(graph);
      engine.judge();
    }
  }
}

std::vector<ServingCase> serving_cases() {
  std::vector<ServingCase> cases;
  for (const DType dtype : {DType::f16, DType::bf16, DType::fp8_e4m3}) {
    for (const int head_dim : {128, 256}) {
      for (const int page_size : {1, 256, 0}) {
        const Spec spec{.heads = 16,
                        .kv_heads = head_dim == 128 ? 16 : 4,
                        .head_dim = head_dim,
                        .dtype = dtype,
                        .page_size = page_size,
                        .position_encoding = {.type = PositionType::rope, .apply = RopeApply::on_write}};
        const std::string title = formatted("{}_d{}_page{}", name(dtype), head_dim, page_size);
        std::optional<QueryLayout> emulated;
        if (title == "f16_d256_page1") emulated = QueryLayout::thd;
        if (title == "bf16_d256_page0") emulated = QueryLayout::sbhd;
        if (title == "fp8_e4m3_d128_page256") emulated = QueryLayout::bshd;
        cases.push_back({title, spec.resolved(), emulated});
      }
    }
  }
  // Pages that the window has passed go to other requests, and their entries become -1.
  const Spec windowed{
      .heads = 4, .head_dim = 64, .dtype = DType::f16, .page_size = 2, .mask = {.window = 3, .sink_tokens = 1}};
  cases.push_back({"window_with_sink_tokens", windowed.resolved(), QueryLayout::thd, true});
  return cases;
}

const bool serving_tests_added = add_cases("Serving", serving_cases(), check_serving);

}  // namespace
}  // namespace attnjit::cache_test
