#pragma once

#include <array>
#include <cstddef>

#include "attnjit/attention.h"
#include "runtime/params.h"
#include "runtime/program.h"

namespace attnjit::detail {

/// The grids and the workspace of an attention plan. Both follow from the spec, the device and the capacity alone.
struct WorkLayout {
  std::array<const LoadedKernel*, LISTS> kernels{};
  std::array<int, LISTS> blocks{};  ///< 0 for a kernel that is not launched.
  bool side_by_side = false;        ///< Whether decode starts while prefill runs.
  int max_wholes = 0;
  int max_splits = 0;
  int partial_rows = 0;
  int list_room = 0;    ///< For the records of one list of steps, if there is a survey.
  int max_members = 0;  ///< Query tokens that may share keys.
  int copy_room = 0;    ///< In tiles. 0 if prefill's keys are never copied.

  // Offsets in the workspace.
  std::size_t header = 0, wholes = 0, costs = 0, empty_items = 0, step_lists = 0, partial_out = 0, partial_totals = 0;
  std::size_t chain_totals = 0, members = 0, copied_tiles = 0, copy = 0;
  std::array<std::size_t, LISTS> items{}, split_items{};
  std::size_t bytes = 0;
};

constexpr std::size_t workspace_alignment = 256;

/// The largest grid that is on the GPU at once, within the capacity's `max_sms`.
int most_blocks(const Program& program, const Capacity& capacity, const LoadedKernel& kernel);

/// Checks the capacity. This one function serves the size query and the launches.
WorkLayout work_layout(const Program& program, const Capacity& capacity);

template <class T>
T* at(const Workspace& workspace, std::size_t offset) {
  return reinterpret_cast<T*>(static_cast<char*>(workspace.data) + offset);
}

}  // namespace attnjit::detail
