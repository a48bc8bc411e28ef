#pragma once

#include <cstddef>
#include <memory>

#include "attnjit/append.h"
#include "attnjit/attention.h"
#include "attnjit/export.h"
#include "attnjit/indexer.h"
#include "attnjit/merge.h"
#include "attnjit/mla.h"
#include "attnjit/plan.h"
#include "attnjit/spec.h"
#include "attnjit/tensor.h"

namespace attnjit {

namespace detail {
struct Program;
}

/// One step's work list, as `Dispatch::schedule` queued it. It refers to the batch's tensors and to the workspace,
/// whose contents must stay as they are, page tables included, until the last `run` has finished.
class Schedule {
 public:
  const Batch& batch() const { return batch_; }
  const Capacity& capacity() const { return capacity_; }
  const Workspace& workspace() const { return workspace_; }
  /// Whether it came from `Dispatch::survey`.
  bool surveyed() const { return surveyed_; }

 private:
  friend class Dispatch;
  Schedule(std::shared_ptr<const detail::Program> program, const Batch& batch, const Capacity& capacity,
           const Workspace& workspace, bool surveyed = false)
      : program_(std::move(program)), batch_(batch), capacity_(capacity), workspace_(workspace), surveyed_(surveyed) {}

  std::shared_ptr<const detail::Program> program_;
  Batch batch_;
  Capacity capacity_;
  Workspace workspace_;
  bool surveyed_;
};

/// Loaded kernels, which belong to the GPU that was current at `Planner::load`. Calls only check their arguments and
/// launch: they can be captured in a CUDA graph, and made from any thread. They use the current context if it is on
/// that GPU, and otherwise the one of `load`. Cheap to copy.
class ATTNJIT_API Dispatch {
 public:
  explicit Dispatch(std::shared_ptr<const detail::Program> program) : program_(std::move(program)) {}

  const Spec& spec() const;
  Operation operation() const;

  std::size_t workspace_bytes(const Capacity& capacity) const;
  /// Once per step: queues the kernel that turns the batch's lengths into a work list.
  Schedule schedule(const Batch& batch, const Capacity& capacity, const Workspace& workspace,
                    Stream stream = nullptr) const;
  /// For layers that share a custom mask, the inputs of `mask_mod` or the lists of `select`: finds the tiles that these
  /// leave, which each `run` would otherwise do for itself. Runs on the result must be given the same mask.
  [[nodiscard]] Schedule survey(const Schedule& step, const MaskArgs& mask, Stream stream = nullptr) const;
  /// What `schedule` or `survey` returned for these same arguments, for a caller that could not keep it. Launches
  /// nothing.
  Schedule resume(const Batch& batch, const Capacity& capacity, const Workspace& workspace,
                  bool surveyed = false) const {
    return {program_, batch, capacity, workspace, surveyed};
  }
  /// Once per layer. Runs that share a workspace must be ordered on one stream.
  void run(const Schedule& step, const AttentionArgs& args, Stream stream = nullptr) const;

  // Each of these needs a plan for the operation of its name, and no schedule.

  /// For debugging: reads the batch on the device, and throws for the first request whose offsets, lengths, page ids or
  /// lists would take `run` outside these tensors, and for two sequences whose new tokens are in one page. It allocates
  /// and waits for the stream.
  void check(const Batch& batch, const AttentionArgs& args, Stream stream = nullptr) const;
  void merge(const MergeArgs& args, Stream stream = nullptr) const;
  /// Takes the batch that attention takes: its queries are the new tokens, which its key lengths already count.
  /// Here `q_indptr` may also be int64.
  void append(const Batch& batch, const AppendArgs& args, Stream stream = nullptr) const;
  void mla_append(const Batch& batch, const MlaAppendArgs& args, Stream stream = nullptr) const;
  /// The batch says where the cached tokens are. It needs no queries.
  void mla_gather(const Batch& batch, const MlaGatherArgs& args, Stream stream = nullptr) const;
  /// The batch says where the keys go. It needs no queries.
  void mla_expand(const Batch& batch, const MlaExpandArgs& args, Stream stream = nullptr) const;
  /// Scores each query's candidates in the index cache, and lists the best. Takes the batch that attention takes.
  void select(const Batch& batch, const SelectArgs& args, Stream stream = nullptr) const;
  /// At most 64 MiB, or one token's scores if those are more. `max_keys` is what a row of the page table has room for.
  std::size_t select_workspace_bytes(int query_tokens, int max_keys) const;

  /// For debugging, on the handle that would write: throws if a token would miss the cache or overwrite another, or if
  /// two requests would write one page. These write nothing, and wait for the stream.
  void check_append(const Batch& batch, const AppendArgs& args, Stream stream = nullptr) const;
  void check_mla_append(const Batch& batch, const MlaAppendArgs& args, Stream stream = nullptr) const;

  const detail::Program& data() const { return *program_; }

 private:
  std::shared_ptr<const detail::Program> program_;
};

}  // namespace attnjit
