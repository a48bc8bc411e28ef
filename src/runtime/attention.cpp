// The launches of an attention plan.
#include <algorithm>
#include <cstdint>
#include <utility>

#include "attnjit/dispatch.h"
#include "runtime/attention_args.h"
#include "runtime/debug/check.h"
#include "runtime/debug/dump.h"
#include "runtime/debug/host_checks.h"
#include "runtime/mask_args.h"
#include "runtime/workspace.h"
#include "spec/traits.h"
#include "support/fail.h"

namespace attnjit {
namespace {

using namespace detail;

void check_workspace(const Workspace& workspace, const WorkLayout& layout) {
  if (workspace.bytes < layout.bytes) {
    refuse("workspace has {} bytes; accepted for this capacity: at least {}", workspace.bytes, layout.bytes);
  }
  if (workspace.data == nullptr || reinterpret_cast<std::uintptr_t>(workspace.data) % workspace_alignment != 0) {
    refuse("workspace starts at address {}; accepted: device memory with an alignment of {} bytes", workspace.data,
           workspace_alignment);
  }
}

/// A work list serves every handle that would have made the same one.
void check_shared_schedule(const Program& scheduler, const Program& runner) {
  if (scheduler.used_spec != runner.used_spec) {
    refuse(
        "the schedule was made for another spec; accepted: one that differs from this handle's only in the cache "
        "write");
  }
  const std::optional<int> gpu = runner.device->info().ordinal;
  if (scheduler.device != runner.device && !(gpu && gpu == scheduler.device->info().ordinal)) {
    refuse("the schedule was made on another device; accepted: one made on this handle's");
  }
  const auto record = &LoadedKernel::record;
  if (!std::ranges::equal(scheduler.kernels, runner.kernels, {}, record, record)) {
    refuse("the schedule was made for kernels of another target or tuning; accepted: one made by this handle");
  }
}

/// K or V as [outer, head, row, channel]. A map cannot be empty, so a cache that is gets one row of `stand_in`,
/// which no live key refers to.
TensorMapShape map_shape(const Tensor& cache, const View& view, int box_rows, const void* stand_in) {
  const int last = cache.rank - 1;
  const bool empty = cache.elements() == 0;
  const auto size = [&](int dim) { return static_cast<std::uint64_t>(empty || dim < 0 ? 1 : cache.shape[dim]); };
  const auto stride = [&](int dim, long long bytes) { return static_cast<std::uint64_t>(size(dim) == 1 ? 16 : bytes); };
  const int element = static_cast<int>(element_bytes(cache.dtype));
  return {.data = empty ? stand_in : cache.data,
          .element_bytes = element,
          .shape = {static_cast<std::uint64_t>(cache.shape[last]), size(last - 2), size(last - 1), size(last - 3)},
          .stride_bytes = {stride(last - 2, view.row), stride(last - 1, view.head), stride(last - 3, view.outer)},
          .box = {static_cast<std::uint32_t>(128 / element), static_cast<std::uint32_t>(box_rows), 1, 1}};
}

void encode_maps(const Device& device, const AttentionArgs& args, int box_rows, const void* stand_in,
                 AttentionParams& params) {
  device.encode_tensor_map(&params.k_map, map_shape(args.k, params.k, box_rows, stand_in));
  if (args.v) device.encode_tensor_map(&params.v_map, map_shape(args.v, params.v, box_rows, stand_in));
}

ScheduleParams schedule_params(const Schedule& step, const BatchParams& batch, const WorkLayout& layout) {
  const Workspace& workspace = step.workspace();
  const Capacity& capacity = step.capacity();
  ScheduleParams params{};
  params.batch = batch;
  params.header = at<WorkHeader>(workspace, layout.header);
  params.wholes = at<WorkItem>(workspace, layout.wholes);
  params.costs = at<ItemCost>(workspace, layout.costs);
  for (int list = 0; list < LISTS; ++list) {
    params.items[list] = at<WorkItem>(workspace, layout.items[list]);
    params.split_items[list] = at<WorkItem>(workspace, layout.split_items[list]);
    params.blocks[list] = layout.blocks[list];
  }
  params.most_tokens = capacity.query_tokens / (is_padded(step.batch()) ? std::max(batch.requests, 1) : 1);
  params.max_wholes = layout.max_wholes;
  params.max_splits = layout.max_splits;
  params.partial_rows = layout.partial_rows;
  params.side_by_side = layout.side_by_side;
  params.forced_splits = std::min(capacity.splits.value_or(0), layout.max_splits);
  params.empty_items = at<WorkItem>(workspace, layout.empty_items);
  params.step_lists = {at<int>(workspace, layout.step_lists), layout.list_room};
  params.members = at<Member>(workspace, layout.members);
  params.max_members = layout.max_members;
  params.copy_room = layout.copy_room;
  params.copied_tiles = at<WorkItem>(workspace, layout.copied_tiles);
  return params;
}

/// The scheduler gives prefill's items either to the kernel before these two, or to them. The others are idle.
void launch_copied(const Program& program, const Schedule& step, const WorkLayout& layout, const AttentionArgs& args,
                   AttentionParams params, Stream stream) {
  const WorkHeader* header = at<WorkHeader>(step.workspace(), layout.header);
  const LoadedKernel& copier = *program.find("copy");
  params.copy = at<char>(step.workspace(), layout.copy);
  params.list = &header->copied_tiles;
  const WorkItem* items = std::exchange(params.items, at<WorkItem>(step.workspace(), layout.copied_tiles));
  program.launch(copier, most_blocks(program, step.capacity(), copier), params, Order::early, stream);
  params.list = &header->copied_list;
  params.items = items;
  const LoadedKernel& prefill = *program.find("prefill_copied");
  if (prefill.record.box_rows != 0)
    encode_maps(*program.device, args, prefill.record.box_rows, step.workspace().data, params);
  program.launch(prefill, layout.blocks[PREFILL_LIST], params, Order::early, stream);
}

/// Lists the steps of the items that `schedule` has cut, and then has the scheduler split and sort them.
void launch_survey(const Program& program, const Schedule& step, const WorkLayout& layout, const BatchParams& batch,
                   const MaskParams& mask, Stream stream) {
  ScheduleParams sort = schedule_params(step, batch, layout);
  sort.after_survey = 1;
  const SurveyParams survey{batch, &sort.header->count, sort.wholes, sort.costs, sort.step_lists, mask};
  const LoadedKernel& surveyor = *program.find("survey");
  const std::int64_t lists = std::int64_t{layout.max_wholes} * select_lists(program.spec);
  const int blocks =
      static_cast<int>(std::clamp<std::int64_t>(lists, 1, most_blocks(program, step.capacity(), surveyor)));
  program.launch(surveyor, blocks, survey, Order::early, stream);
  program.launch(*program.find("schedule"), 1, sort, Order::early, stream);
}

/// Whether the survey depends on the batch alone, so that `schedule` can make it.
bool surveys_with_schedule(const Program& program) {
  const Spec& spec = program.spec;
  if (program.find("survey") == nullptr || spec.select || spec.mask.custom != CustomMask::none) return false;
  const auto is_used = [&](const auto& input) { return hook_uses(spec.mask_mod, input.name); };
  return std::ranges::none_of(spec.tensors, is_used) && std::ranges::none_of(spec.scalars, is_used);
}

bool surveys_in_run(const Program& program) {
  return program.find("survey") != nullptr && !surveys_with_schedule(program);
}

void launch_run(const Program& program, const Schedule& step, const WorkLayout& layout, const AttentionArgs& args,
                AttentionParams& params, Stream stream) {
  const Workspace& workspace = step.workspace();
  if (!step.surveyed() && surveys_in_run(program))
    launch_survey(program, step, layout, params.batch, params.mask, stream);
  WorkHeader* header = at<WorkHeader>(workspace, layout.header);
  params.outputs.partials = {at<float>(workspace, layout.partial_out), at<float>(workspace, layout.partial_totals)};
  params.empty_items = at<WorkItem>(workspace, layout.empty_items);
  params.step_lists = {at<int>(workspace, layout.step_lists), layout.list_room};
  params.members = at<Member>(workspace, layout.members);
  params.chain_totals = at<float>(workspace, layout.chain_totals);

  CombineParams combine{params.batch,
                        params.outputs,
                        header,
                        {},
                        params.sizes.tokens,
                        args.zero_padding,
                        at<WorkItem>(workspace, layout.wholes),
                        params.members};
  int encoded_box_rows = 0;
  for (int list = 0; list < LISTS; ++list) {
    combine.split_items[list] = at<WorkItem>(workspace, layout.split_items[list]);
    if (layout.blocks[list] == 0) continue;
    const LoadedKernel& kernel = *layout.kernels[list];
    if (kernel.record.box_rows != 0 && kernel.record.box_rows != encoded_box_rows) {
      encoded_box_rows = kernel.record.box_rows;
      encode_maps(*program.device, args, encoded_box_rows, workspace.data, params);
    }
    params.list = &header->lists[list];
    params.next_ticket = &header->next_ticket[list];
    params.items = at<WorkItem>(workspace, layout.items[list]);
    params.beside = list == DECODE_LIST && layout.side_by_side;
    program.launch(kernel, layout.blocks[list], params, params.beside ? Order::beside : Order::early, stream);
    if (list == PREFILL_LIST && layout.copy_room > 0) launch_copied(program, step, layout, args, params, stream);
  }

  // Only split prefill items have enough rows for more than one block on each multiprocessor.
  const LoadedKernel& combiner = *program.find("combine");
  const int most = most_blocks(program, step.capacity(), combiner);
  const int blocks = layout.blocks[PREFILL_LIST] > 0 ? most : std::min(most, program.device->info().sms);
  program.launch(combiner, blocks, combine, Order::beside, stream);
}

}  // namespace

std::size_t Dispatch::workspace_bytes(const Capacity& capacity) const { return work_layout(*program_, capacity).bytes; }

Schedule Dispatch::schedule(const Batch& batch, const Capacity& capacity, const Workspace& workspace,
                            Stream stream) const {
  const WorkLayout layout = work_layout(*program_, capacity);
  check_workspace(workspace, layout);
  check_query_inputs(spec(), batch);
  const BatchParams checked = batch_params(spec(), batch);
  if (checked.requests > capacity.requests) {
    refuse("the batch has {} requests; accepted: up to capacity.requests, {}", checked.requests, capacity.requests);
  }
  Schedule step{program_, batch, capacity, workspace};
  program_->launch(*program_->find("schedule"), 1, schedule_params(step, checked, layout), Order::early, stream);
  if (surveys_with_schedule(*program_)) launch_survey(*program_, step, layout, checked, {}, stream);
  return step;
}

Schedule Dispatch::survey(const Schedule& step, const MaskArgs& mask, Stream stream) const {
  const Program& program = *program_;
  program.require(Operation::attention);
  if (step.program_ != program_) check_shared_schedule(*step.program_, program);
  const BatchParams batch = batch_params(spec(), step.batch());
  const MaskParams params = mask_params(spec(), step.batch(), batch, mask, step.workspace().data);
  if (surveys_in_run(program))
    launch_survey(program, step, work_layout(program, step.capacity()), batch, params, stream);
  return {step.program_, step.batch(), step.capacity(), step.workspace(), true};
}

void Dispatch::run(const Schedule& step, const AttentionArgs& args, Stream stream) const {
  const Program& program = *program_;
  program.require(Operation::attention);
  if (step.program_ != program_) check_shared_schedule(*step.program_, program);
  const WorkLayout layout = work_layout(program, step.capacity());
  AttentionParams params = attention_params(program.spec, step.batch(), args);
  const std::int64_t rows = params.sizes.tokens * (is_padded(step.batch()) ? args.q.shape[0] : 1);
  if (rows > step.capacity().query_tokens) {
    refuse("q has {} tokens; accepted: up to capacity.query_tokens, {}", rows, step.capacity().query_tokens);
  }
  if (rows == 0) return;

  std::optional<Dump> dump = program.debug.counts_calls() ? Dump::begin(program, step, args, stream) : std::nullopt;
  if (program.checker) {
    // Engines warm up on batches whose requests all name one page. The check of the write finds real forks.
    run_asked_check(program, stream,
                    [&] { check_attention(*program.checker, step.batch(), args, Twins::allowed, stream); });
  }
  launch_run(program, step, layout, args, params, stream);
  if (dump) dump->finish(args);
}

}  // namespace attnjit
