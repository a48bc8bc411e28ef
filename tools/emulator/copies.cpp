// cp.async and TMA. A copy poisons its destination when it is issued, and lands when it is waited for.
#include <algorithm>
#include <cstring>

#include "emulator/grid.h"
#include "emulator/tensor_map.h"

namespace attnjit::emulator {

void Block::mark_unfenced(Address address, unsigned bytes) {
  for (Address chunk = address / chunk_bytes; chunk * chunk_bytes < address + bytes; ++chunk) {
    written_before_fence[chunk] = fences + 1;
  }
}

void Thread::fence_async_proxy() { ++block_.fences; }

void Thread::copy_async(Address to, const void* from, unsigned bytes, bool live) {
  Copy copy{to, bytes, {}};
  if (live) {
    check_global(from, bytes, bytes, false);
    std::memcpy(copy.bytes.data(), from, bytes);
  }
  std::memset(shared_pointer(to, bytes, bytes, false), poison, bytes);
  copies_.push_back(copy);
}

void Thread::commit_copies() { copy_groups_.push_back(copies_issued()); }

void Thread::wait_for_copies(int pending) {
  if (std::ssize(copy_groups_) <= pending) return;
  const auto end = copy_groups_.end() - pending;
  land_copies(end[-1]);
  copy_groups_.erase(copy_groups_.begin(), end);
}

void Thread::land_copies(std::size_t count) {
  if (count <= copies_landed_) return;
  const auto end = copies_.begin() + (count - copies_landed_);
  for (auto copy = copies_.begin(); copy != end; ++copy) {
    std::memcpy(block_.shared(copy->to), copy->bytes.data(), copy->size);
    block_.mark_unfenced(copy->to, copy->size);
  }
  copies_.erase(copies_.begin(), end);
  copies_landed_ = count;
}

void Thread::tma_load(Address to, const void* map, Address barrier, const int* coordinates) {
  require_hopper("TMA");
  if (!grid_.is_parameter(map, 128) && !grid_.memory.contains(map, 128)) {
    fault("the tensor map is neither in the kernel's parameter nor in global memory");
  }
  TensorMap encoded;
  std::memcpy(&encoded, map, sizeof encoded);
  if (encoded.mark != TensorMap::encoded) fault("the tensor map was never encoded");
  const detail::TensorMapShape& view = encoded.view;

  constexpr int row_bytes = 128;
  const std::int64_t element = view.element_bytes;
  if (view.box[0] * element != row_bytes)
    fault("the emulator copies boxes 128 bytes wide, not {}", view.box[0] * element);
  const std::int64_t row_start = coordinates[0] * element;
  if (row_start % chunk_bytes != 0) fault("a box starts at byte {} of its rows, not at a multiple of 16", row_start);
  // The part of each row that is inside the tensor.
  const std::int64_t begin = std::clamp<std::int64_t>(-row_start, 0, row_bytes);
  const std::int64_t end =
      std::clamp<std::int64_t>(static_cast<std::int64_t>(view.shape[0]) * element - row_start, 0, row_bytes);

  const unsigned rows = view.box[1] * view.box[2] * view.box[3];
  std::memset(shared_pointer(to, rows * row_bytes, row_bytes, false), poison, rows * row_bytes);
  BoxCopy box{to, std::vector<std::uint8_t>(rows * row_bytes)};
  for (unsigned row = 0; row < rows; ++row) {
    bool inside = begin < end;
    std::uint64_t offset = row_start + begin;
    for (unsigned dim = 1, rest = row; dim < 4; rest /= view.box[dim++]) {
      const std::uint64_t index = std::int64_t{coordinates[dim]} + rest % view.box[dim];
      inside = inside && index < view.shape[dim];
      offset += index * view.stride_bytes[dim - 1];
    }
    if (!inside) continue;
    const std::uint8_t* from = static_cast<const std::uint8_t*>(view.data) + offset;
    check_global(from, end - begin, 1, false);
    for (std::int64_t at = begin; at < end; at += chunk_bytes) {
      std::memcpy(&box.bytes[swizzle(to + row * row_bytes + at) - to], from + (at - begin),
                  std::min<std::int64_t>(chunk_bytes, end - at));
    }
  }
  start_copy(std::move(box), barrier);
}

void Thread::bulk_load(Address to, const void* from, int bytes, Address barrier) {
  require_hopper("TMA");
  if (bytes <= 0 || bytes % chunk_bytes != 0) fault("copies {} bytes in bulk, not a positive multiple of 16", bytes);
  check_global(from, bytes, chunk_bytes, false);
  std::memset(shared_pointer(to, bytes, chunk_bytes, false), poison, bytes);
  const auto* first = static_cast<const std::uint8_t*>(from);
  start_copy({to, {first, first + bytes}}, barrier);
}

void Thread::start_copy(BoxCopy box, Address barrier) {
  MBarrier& state = find_mbarrier(barrier);
  state.issued_bytes += static_cast<int>(box.bytes.size());
  if (state.missing_arrivals == 0 && state.issued_bytes > state.expected_bytes) {
    fault("copies bring {} bytes to mbarrier {:#x}, which expects {}", state.issued_bytes, barrier,
          state.expected_bytes);
  }
  state.boxes.push_back(std::move(box));
  settle(state);
}

}  // namespace attnjit::emulator
