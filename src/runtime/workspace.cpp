#include "runtime/workspace.h"

#include <algorithm>
#include <cstdint>
#include <limits>

#include "spec/limits.h"
#include "spec/traits.h"
#include "support/arithmetic.h"
#include "support/fail.h"

namespace attnjit::detail {
namespace {

void check_capacity_field(const char* field, std::int64_t value, std::int64_t least, std::int64_t most) {
  if (value < least || value > most) refuse("capacity.{} is {}; accepted: {} to {}", field, value, least, most);
}

void check_capacity(const Spec& spec, const Capacity& capacity) {
  constexpr int any = std::numeric_limits<int>::max();
  check_capacity_field("requests", capacity.requests, 0, limits::requests);
  check_capacity_field("query_tokens", capacity.query_tokens, 0,
                       std::min(limits::query_tokens, limits::query_rows / spec.heads));
  if (capacity.max_q_len) check_capacity_field("max_q_len", *capacity.max_q_len, 0, any);
  if (capacity.max_sms) check_capacity_field("max_sms", *capacity.max_sms, 1, any);
  if (capacity.splits) check_capacity_field("splits", *capacity.splits, 1, any);
  if (capacity.prefill_keys) check_capacity_field("prefill_keys", *capacity.prefill_keys, 0, any);
  if (capacity.splits && spec.batch_invariant) {
    refuse("capacity.splits is {}, but the spec has batch_invariant, which fixes the splits", *capacity.splits);
  }
}

std::int64_t most_rows_of_request(const Spec& spec, const Capacity& capacity) {
  return std::int64_t{std::min(capacity.max_q_len.value_or(capacity.query_tokens), capacity.query_tokens)} *
         item_heads(spec);
}

void choose_grids(const Program& program, const Capacity& capacity, WorkLayout& layout) {
  layout.kernels[PREFILL_LIST] = program.find("prefill");
  layout.kernels[DECODE_LIST] = program.find("decode");
  const int sms = program.device->info().sms;
  const bool limited = capacity.max_sms && *capacity.max_sms < sms;
  for (int list = 0; list < LISTS; ++list) layout.blocks[list] = most_blocks(program, capacity, *layout.kernels[list]);
  if (most_rows_of_request(program.spec, capacity) <= layout.kernels[DECODE_LIST]->record.request_rows) {
    layout.blocks[PREFILL_LIST] = 0;
  }
  layout.side_by_side =
      layout.blocks[PREFILL_LIST] > 0 && !limited && program.supported(Order::beside) == Order::beside;
}

/// Splitting only has to fill the GPU, so its room does not grow with the batch. `batch_invariant` splits whatever the
/// batch, and needs one partial result for each row that it may split.
void choose_room(const Program& program, const Capacity& capacity, WorkLayout& layout) {
  const Spec& spec = program.spec;
  const std::int64_t tokens = capacity.query_tokens;
  const std::int64_t sms = program.device->info().sms;
  const int smallest_tile =
      std::min(layout.kernels[PREFILL_LIST]->record.tile_rows, layout.kernels[DECODE_LIST]->record.tile_rows);
  const std::int64_t query_blocks = spec.select ? tokens / spec.select->queries : 0;  // each may end in a short item
  layout.max_wholes = static_cast<int>(capacity.requests + query_blocks + tokens * item_heads(spec) / smallest_tile);

  constexpr std::int64_t splits_per_sm = 16;
  constexpr std::int64_t floats_per_sm = 64 * 1024;
  std::int64_t splits = splits_per_sm * sms;
  std::int64_t rows = std::min(sms * floats_per_sm / std::max(*spec.v_head_dim, 128), tokens * spec.heads * splits);
  if (shares_keys(spec)) {
    layout.max_members = static_cast<int>(std::min(tokens, splits / 2));
    layout.max_wholes += capacity.requests * 2 / 3;  // each item that they share has two requests or more, or is a last
  }
  if (spec.batch_invariant) {
    const std::int64_t split_tokens =
        std::min<std::int64_t>(tokens, std::int64_t{capacity.requests} * INVARIANT_TOKENS);
    splits = std::int64_t{layout.max_wholes} * INVARIANT_SPLITS;
    rows = std::clamp(rows, split_tokens * spec.heads, split_tokens * spec.heads * INVARIANT_SPLITS);
    if (rows > limits::query_rows / 2 || splits * (spec.heads / item_heads(spec)) > limits::query_rows) {
      refuse(
          "capacity is {} requests and {} query tokens, which batch_invariant would split into 2^29 rows or more; "
          "accepted: fewer",
          capacity.requests, tokens);
    }
  }
  layout.max_splits = static_cast<int>(splits);
  layout.partial_rows = static_cast<int>(rows);
}

/// Each entry of `select` needs a record for every tile that its unit can touch. A mask's records stand for more
/// tiles where a request has more.
int list_room(const Spec& spec, const WorkLayout& layout) {
  if (!spec.select) return 512;
  const int unit = spec.select->unit;
  int tiles = 0;
  for (const LoadedKernel* kernel : layout.kernels) {
    const int keys = kernel->record.tile_keys;
    tiles = std::max(tiles, ceil_div(unit % keys == 0 ? unit : unit + keys - 1, keys));
  }
  return spec.select->count * tiles;
}

/// Each prefill request may end in a tile that is partly empty.
int copy_room(const Program& program, const Capacity& capacity, const WorkLayout& layout) {
  const LoadedKernel* copy = program.find("copy");
  const int keys = capacity.prefill_keys.value_or(0);
  if (copy == nullptr || keys == 0 || layout.blocks[PREFILL_LIST] == 0) return 0;
  if (most_rows_of_request(program.spec, capacity) < copy->record.request_rows) return 0;
  const int least_tokens = layout.kernels[DECODE_LIST]->record.request_rows / item_heads(program.spec) + 1;
  const int tiles =
      keys / copy->record.tile_keys + std::min({capacity.requests, capacity.query_tokens / least_tokens, keys});
  return std::min(tiles, (1 << 24) / *program.spec.kv_heads - 1);  // floats count them, and an int the copy's jobs
}

}  // namespace

// Blocks spread over all multiprocessors before they double up, so a limited grid has one for each.
int most_blocks(const Program& program, const Capacity& capacity, const LoadedKernel& kernel) {
  const int sms = program.device->info().sms;
  return capacity.max_sms.value_or(sms) < sms ? *capacity.max_sms : sms * kernel.record.blocks_per_sm;
}

WorkLayout work_layout(const Program& program, const Capacity& capacity) {
  program.require(Operation::attention);
  check_capacity(program.spec, capacity);
  WorkLayout layout;
  choose_grids(program, capacity, layout);
  choose_room(program, capacity, layout);

  const auto take = [&](std::size_t count, std::size_t size) {
    const std::size_t offset = layout.bytes;
    layout.bytes += round_up(count * size, workspace_alignment);
    return offset;
  };
  layout.header = take(1, sizeof(WorkHeader));
  layout.wholes = take(layout.max_wholes, sizeof(WorkItem));
  layout.costs = take(layout.max_wholes, sizeof(ItemCost));
  for (int list = 0; list < LISTS; ++list) {
    const std::size_t spare = layout.blocks[list] + 1;  // blocks read an entry before they know that it exists
    layout.items[list] = take(spare + layout.max_wholes + layout.max_splits, sizeof(WorkItem));
    layout.split_items[list] = take(layout.max_splits, sizeof(WorkItem));
  }
  const bool surveyed = program.find("survey") != nullptr;
  if (surveyed || program.spec.mask.range) layout.empty_items = take(layout.max_wholes, sizeof(WorkItem));
  if (surveyed) {
    layout.list_room = list_room(program.spec, layout);
    layout.step_lists = take(layout.max_wholes, sizeof(int) * select_lists(program.spec) * (layout.list_room + 1));
  }
  layout.members = take(layout.max_members, sizeof(Member));
  layout.copy_room = copy_room(program, capacity, layout);
  if (layout.copy_room > 0) {
    layout.copied_tiles = take(layout.copy_room, sizeof(WorkItem));
    layout.copy =
        take(layout.copy_room, std::size_t{128} * program.find("copy")->record.tile_rows * *program.spec.kv_heads);
  }
  layout.partial_out = take(layout.partial_rows, *program.spec.v_head_dim * sizeof(float));
  layout.partial_totals = take(layout.partial_rows, 2 * sizeof(float));
  if (program.spec.batch_invariant) layout.chain_totals = take(layout.partial_rows, 2 * sizeof(float));
  return layout;
}

}  // namespace attnjit::detail
