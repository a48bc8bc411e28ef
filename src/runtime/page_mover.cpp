#include "runtime/page_mover.h"

#include <algorithm>
#include <array>
#include <utility>

#include "plan/pages.h"
#include "support/fail.h"

namespace attnjit::detail {
namespace {

constexpr int moves_per_launch = 1 << 16;
constexpr int units_per_slice = 8 * page_kernel_threads;

void add_slices(std::vector<Slice>& slices, const PageStore& store, int rows) {
  const std::int64_t row_bytes = store.bytes / rows;
  const std::int64_t run_bytes = rows == 1 ? store.bytes : store.token_stride;
  const std::int64_t offsets = reinterpret_cast<std::intptr_t>(store.data) | store.stride | run_bytes;
  const int unit = offsets % 16 == 0 ? 16 : offsets % 4 == 0 ? 4 : 1;
  const int width = unit * units_per_slice;
  for (std::int64_t begin = 0; begin < row_bytes; begin += width) {
    slices.push_back({store.data, store.stride, run_bytes, begin, std::min(begin + width, row_bytes), unit});
  }
}

}  // namespace

PageMover::PageMover(std::shared_ptr<Device> device, PageStores storage, int page_size)
    : device_(std::move(device)), storage_(std::move(storage)) {
  if (!storage_.stores.empty()) move_rows_ = move_rows_kernel().load(*device_);
  if (!move_rows_) return;
  pages_ = upload_slices(1);
  if (storage_.why_no_tokens.empty()) tokens_ = upload_slices(page_size);
  moves_ = device_array<RowMove>(device_, moves_per_launch);
  chains_ = device_array<int>(device_, moves_per_launch + 1);
}

void PageMover::copy_pages(const Moves& copies, Stream stream) const {
  if (move_rows_) return run(copies, pages_, stream);
  for (const auto& [from, to] : copies.moves) {
    for (const PageStore& store : storage_.stores) {
      device_->copy(store.page(to.page), store.page(from.page), store.bytes, stream);
    }
  }
}

void PageMover::check_can_move_tokens() const {
  if (!storage_.why_no_tokens.empty()) refuse("PagedCache::accept cannot move tokens: {}", storage_.why_no_tokens);
  if (!move_rows_) {
    fail(ErrorCode::no_compiler,
         "PagedCache::accept needs the driver's PTX compiler; install libnvidia-ptxjitcompiler, and leave "
         "CUDA_DISABLE_PTX_JIT and CUDA_DISABLE_JIT unset");
  }
}

void PageMover::move_tokens(const Moves& moves, Stream stream) const { run(moves, tokens_, stream); }

PageMover::Slices PageMover::upload_slices(int rows) const {
  std::vector<Slice> host;
  for (const PageStore& store : storage_.stores) add_slices(host, store, rows);
  Slices slices{device_array<Slice>(device_, host.size()), static_cast<int>(host.size()), rows};
  device_->upload(slices.data.get(), host.data(), sizeof(Slice) * host.size(), nullptr);
  return slices;
}

void PageMover::run(const Moves& all, const Slices& slices, Stream stream) const {
  const MoveParams params{slices.data.get(), moves_.get(), chains_.get(), slices.count, slices.rows};
  const int total = static_cast<int>(all.moves.size());
  for (int first = 0; first < total; first += moves_per_launch) {
    const int count = std::min(total - first, moves_per_launch);
    std::vector<int> chains{0};
    for (const int start : all.starts) {
      if (start > first && start < first + count) chains.push_back(start - first);
    }
    const int blocks = static_cast<int>(chains.size()) * slices.count;
    chains.push_back(count);
    device_->queue_uploads(std::array{Upload{moves_.get(), &all.moves[first], sizeof(RowMove) * count},
                                      Upload{chains_.get(), chains.data(), sizeof(int) * chains.size()}},
                           stream);
    move_rows_->launch({.blocks = blocks, .params = &params, .params_bytes = sizeof params, .stream = stream});
  }
}

}  // namespace attnjit::detail
