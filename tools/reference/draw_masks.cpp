#include "reference/draw_masks.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "spec/traits.h"
#include "support/arithmetic.h"

namespace attnjit::reference {
namespace {

using detail::ceil_div;

Lengths longest(const std::vector<Request>& requests) {
  Lengths most;
  for (const Request& each : requests) most = {std::max(most.q_len, each.q_len), std::max(most.kv_len, each.kv_len)};
  return most;
}

/// `cuts` divide the keys into documents, or into text and images.
KeyRange draw_range(int kind, const std::vector<int>& cuts, int position, Random& random) {
  const int kv_len = cuts.back();
  const auto next = std::upper_bound(cuts.begin() + 1, cuts.end() - 1, position);
  if (kind == 0) return {next[-1], *next};
  if (kind == 1) return {0, (next - cuts.begin()) % 2 == 0 ? *next : position + 1};
  if (kind == 2) return {cuts[3], position < cuts[3] ? 0 : std::numeric_limits<int>::max()};
  return {random.below(8) == 0 ? std::numeric_limits<int>::min() : random.below(kv_len + 9) - 9,
          random.below(kv_len + 9)};
}

std::vector<int> draw_entries(const std::vector<int>& units, int length, Random& random) {
  std::vector<int> entries;
  for (const int n : random.permutation(std::max(length, static_cast<int>(units.size() * 9 / 8)))) {
    entries.push_back(n < std::ssize(units) ? units[n] : -1 - random.below(3));
  }
  entries.resize(length);
  return entries;
}

Tensor allocate_bias(Problem& problem, const ProblemOptions& options) {
  const Lengths most = longest(live_requests(problem));
  const int q_len = most.q_len, kv_len = most.kv_len;
  const int requests = request_slots(problem.batch), heads = problem.spec.heads;
  const auto allocate = [&](const Shape& shape) {
    return problem.memory.allocate(*problem.spec.bias, shape, options.fill ? 0xff : 0);
  };
  switch (options.bias) {
    case BiasLayout::aligned:
      return allocate({requests, heads, q_len, detail::round_up(kv_len, 8)});
    case BiasLayout::exact:
      return allocate({requests, heads, q_len, kv_len});
    case BiasLayout::heads_last:
      return allocate({1, q_len, kv_len, heads}).transpose(1, 3).transpose(2, 3);
    case BiasLayout::keys_only:
      break;
  }
  return allocate({requests, 1, 1, detail::round_up(kv_len, 8)}).slice(3, 0, kv_len);
}

}  // namespace

void draw_ranges(Problem& problem, const Shape& tokens, const ProblemOptions& options, Random& random) {
  Shape shape = tokens;
  shape.push_back(2);
  const Tensor all = problem.memory.allocate(DType::int32, shape, wild_byte);
  for (const Request& request : live_requests(problem)) {
    std::vector<int> cuts{0, request.kv_len};
    for (int n = 0; n < 5; ++n) cuts.push_back(random.below(request.kv_len + 1));
    std::ranges::sort(cuts);
    const int kind = random.below(4);
    for (int i = 0; i < request.q_len; ++i) {
      const int position = i + request.kv_len - request.q_len;
      const KeyRange range =
          options.range_of ? options.range_of(request.index, i) : draw_range(kind, cuts, position, random);
      set(request.rows(all), {i, 0}, range.begin);
      set(request.rows(all), {i, 1}, range.end);
    }
  }
  problem.batch.key_ranges = all;
}

void draw_lists(Problem& problem, const Shape& tokens, const ProblemOptions& options, Random& random) {
  const auto [count, unit, per, queries] = *problem.spec.select;
  const int lists = detail::select_lists(problem.spec);
  const std::vector<Request> requests = live_requests(problem);
  Shape shape = queries == 1 ? tokens : Shape{request_slots(problem.batch), ceil_div(longest(requests).q_len, queries)};
  const int list_dim = static_cast<int>(shape.size());
  shape.push_back(lists);
  AttentionArgs& args = problem.args;
  if (options.list_lens) args.selected_lens = problem.memory.allocate(DType::int32, shape, wild_byte);
  shape.insert(shape.end() - 1, count);
  args.selected = problem.memory.allocate(DType::int32, shape, wild_byte).transpose(list_dim, list_dim + 1);

  for (const Request& request : requests) {
    std::vector<int> units = random.permutation(ceil_div(request.kv_len, unit));
    units.resize(units.size() - units.size() / 4);
    for (int n = 0; n < ceil_div(request.q_len, queries) * lists; ++n) {
      const int block = n / lists, list = n % lists;
      std::vector<int> entries = options.entries_of
                                     ? options.entries_of(request.index, block, list)
                                     : draw_entries(units, options.list_lens ? random.below(count + 1) : count, random);
      if (options.list_lens)
        set(request.list_rows(args.selected_lens), {block, list}, static_cast<int>(entries.size()));
      entries.resize(count, options.list_lens ? wild : -1);
      for (int at = 0; at < count; ++at) set(request.list_rows(args.selected), {block, list, at}, entries[at]);
    }
  }
}

void draw_bits(Problem& problem, const ProblemOptions& options, Random& random) {
  std::vector<int> starts{options.offset};
  for (const Request& request : live_requests(problem)) {
    const std::int64_t width = problem.spec.mask.custom == CustomMask::tail ? request.q_len : request.kv_len;
    starts.push_back(starts.back() + static_cast<int>(ceil_div<std::int64_t>(request.q_len * width, 8)));
  }
  const Tensor bits = problem.args.mask_bits = problem.memory.allocate(DType::uint8, {starts.back()}, 0xff);
  starts.resize(request_slots(problem.batch) + 1, wild);
  problem.args.mask_indptr = problem.memory.ints(starts);
  if (options.mask_density >= 1) return;
  for (std::byte& byte : std::span(address(bits, {}), bits.shape[0])) {
    for (int bit = 0; bit < 8; ++bit) {
      if (random.between(0, 1) >= options.mask_density) byte ^= std::byte(1 << bit);
    }
  }
}

void draw_bias(Problem& problem, const ProblemOptions& options, Random& random) {
  const Tensor bias = problem.args.bias = allocate_bias(problem, options);
  if (!options.fill) return;
  for (const Request& request : live_requests(problem)) {
    const Tensor own = bias.select(0, bias.shape[0] == 1 ? 0 : request.index);
    const std::int64_t rows = std::min<std::int64_t>(own.shape[1], request.q_len);
    for (std::int64_t row = 0; row < own.shape[0] * rows; ++row) {
      for (int j = 0; j < request.kv_len; ++j) {
        set(own, {row / rows, row % rows, j}, random.below(10) == 0 ? -INFINITY : random.between(-2, 2));
      }
    }
  }
}

}  // namespace attnjit::reference
