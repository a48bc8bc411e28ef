// The launches of the indexer. Tokens go in rounds, each of as many as the workspace has scores for.
#include <algorithm>

#include "attnjit/dispatch.h"
#include "runtime/cache_params.h"
#include "runtime/debug/host_checks.h"
#include "spec/limits.h"
#include "spec/storage.h"
#include "spec/traits.h"
#include "support/arithmetic.h"
#include "support/fail.h"

namespace attnjit {
namespace detail {
namespace {

#include "indexer/params.h"

constexpr std::int64_t usual_workspace_bytes = std::int64_t{64} << 20;

std::int64_t index_rows(const Spec& spec, std::int64_t max_keys) {
  return round_up<std::int64_t>(std::max<std::int64_t>(max_keys / index_row_keys(spec), 1), STEP_INDEX_ROWS);
}

std::int64_t list_scores(const Spec& spec, std::int64_t max_keys) {
  return index_rows(spec, max_keys) / (spec.indexer->score == IndexScore::max ? WARP_INDEX_ROWS : 1);
}

std::int64_t token_bytes(const Spec& spec, std::int64_t max_keys) {
  return list_scores(spec, max_keys) * select_lists(spec) * element_bytes(DType::f32);
}

/// The most keys that the batch's tensors let one request have. A unit with no row yet counts too.
int max_keys_of(const Spec& spec, const IndexerParams& params) {
  const std::int64_t keys = spec.page_size > 0 ? std::int64_t{params.queries.batch.table_entries} * spec.page_size
                                               : (params.cache.rows + std::int64_t{1}) * index_row_keys(spec) - 1;
  return static_cast<int>(std::min<std::int64_t>(keys, limits::kv_len));
}

IndexerParams indexer_params(const Spec& spec, const Batch& batch, const SelectArgs& args) {
  const Indexer& indexer = *spec.indexer;
  const Extent heads{"indexer.heads", indexer.heads}, lists{"lists", select_lists(spec)};
  IndexerParams params{};
  BatchParams& tables = params.queries.batch = batch_params(spec, batch);
  params.q = token_view("q", args.q, indexer.dtype, batch, {heads, {"indexer.head_dim", indexer.head_dim}});
  if (is_padded(batch)) params.queries.max_q_len = static_cast<int>(args.q.shape[1]);
  if (tables.requests > 0) params.queries.offsets = {tables.q_indptr, 1};
  check_key_ranges(spec, batch, args.q);
  if (indexer.score == IndexScore::max) check_absent("weights", args.weights, "indexer.score is max");
  if (args.weights) params.weights = token_view("weights", args.weights, DType::f32, batch, {heads}, args.q);

  params.cache = cache_params(index_cache_of(spec), batch, {Side::k, "k", args.k, {}, args.k_block_scales},
                              tables.k_table, Access::read);
  check_rows("k", args.k, 16);
  params.max_keys = max_keys_of(spec, params);
  params.list_scores = static_cast<int>(list_scores(spec, params.max_keys));

  params.selected =
      token_view("selected", args.selected, DType::int32, batch, {lists, {"count", spec.select->count}}, args.q);
  check_distinct("selected", args.selected);
  if (args.selected_lens) {
    params.lens = token_view("selected_lens", args.selected_lens, DType::int32, batch, {lists}, args.q);
    check_distinct("selected_lens", args.selected_lens);
  }
  check_tensor("workspace", args.workspace, DType::uint8, {{"bytes"}});
  check_rows("workspace", args.workspace, 16);
  params.scores = static_cast<float*>(args.workspace.data);
  return params;
}

/// Tiles are as long as the average request, and share their keys among whole waves of blocks. More waves even out
/// unequal requests, and fewer spare the loading of queries.
void launch_round(const Program& program, IndexerParams& params, std::int64_t request_tokens, Stream stream) {
  constexpr int most_waves = 4, wave_steps = 32, least_steps = 4;
  const LoadedKernel& scorer = *program.find("score");
  params.tile_tokens = static_cast<int>(std::clamp<std::int64_t>(request_tokens, 1, scorer.record.tile_rows));
  const int tiles = ceil_div(params.tokens, params.tile_tokens);
  const int steps = static_cast<int>(index_rows(program.spec, params.max_keys) / STEP_INDEX_ROWS);
  const int wave = program.device->info().sms * scorer.record.blocks_per_sm;
  const auto waves = std::clamp<std::int64_t>(std::int64_t{tiles} * steps / wave / wave_steps, 1, most_waves);
  params.parts = std::clamp(static_cast<int>(waves) * wave / tiles, 1, ceil_div(steps, least_steps));
  program.launch(scorer, tiles * params.parts, params, Order::early, stream);
  program.launch(*program.find("pick"), params.tokens * select_lists(program.spec), params, Order::early, stream);
}

}  // namespace
}  // namespace detail

std::size_t Dispatch::select_workspace_bytes(int query_tokens, int max_keys) const {
  using namespace detail;
  program_->require(Operation::select);
  if (query_tokens < 0 || max_keys < 0 || max_keys > limits::kv_len) {
    refuse("there are {} query tokens and {} keys; accepted: from 0, and up to {} keys", query_tokens, max_keys,
           limits::kv_len);
  }
  const std::int64_t bytes = token_bytes(spec(), max_keys);
  return bytes * std::max<std::int64_t>(std::min<std::int64_t>(query_tokens, usual_workspace_bytes / bytes), 1);
}

void Dispatch::select(const Batch& batch, const SelectArgs& args, Stream stream) const {
  using namespace detail;
  program_->require(Operation::select);
  IndexerParams params = indexer_params(spec(), batch, args);
  const std::int64_t tokens = args.q.shape[0] * (is_padded(batch) ? args.q.shape[1] : 1);
  if (tokens > limits::query_tokens) refuse("q has {} tokens; accepted: up to {}", tokens, limits::query_tokens);
  const std::int64_t bytes = token_bytes(spec(), params.max_keys), round = args.workspace.shape[0] / bytes;
  if (round == 0) {
    refuse("workspace has {} bytes; accepted for a batch with room for {} keys in a request: at least {}",
           args.workspace.shape[0], params.max_keys, bytes);
  }
  if (program_->debug.check) {
    run_asked_check(*program_, stream, [&] { check_select(*program_, batch, args, params.max_keys, stream); });
  }
  for (std::int64_t first = 0; first < tokens; first += round) {
    params.first_token = static_cast<int>(first);
    params.tokens = static_cast<int>(std::min(round, tokens - first));
    launch_round(*program_, params, tokens / std::max(params.queries.batch.requests, 1), stream);
  }
}

}  // namespace attnjit
