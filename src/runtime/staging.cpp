#include "runtime/staging.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

namespace attnjit::detail {

Staging::~Staging() {
  if (buffers_.empty()) return;
  release_in(home_, [&] {
    for (const Buffer& buffer : std::exchange(buffers_, {})) {
      if (buffer.read) driver().cuEventSynchronize(buffer.read.get());
      driver().cuMemFreeHost(buffer.data);
    }
  });
}

Staging::Buffer& Staging::take(std::size_t bytes) {
  constexpr std::size_t least_bytes = std::size_t{64} << 10;
  constexpr std::size_t most_in_flight = std::size_t{256} << 20;  // A host that is further ahead of the GPU waits.
  std::size_t in_flight = 0;
  auto found = std::ranges::find_if(buffers_, [&](const Buffer& buffer) {
    if (buffer.bytes < bytes) return false;
    in_flight += buffer.bytes;
    return !buffer.read || driver().cuEventQuery(buffer.read.get()) == CUDA_SUCCESS;
  });
  if (found == buffers_.end() && in_flight >= most_in_flight) {
    found = std::ranges::find_if(buffers_, [&](const Buffer& buffer) { return buffer.bytes >= bytes; });
    check(driver().cuEventSynchronize(found->read.get()), "work on the GPU");
  }
  Buffer buffer{.bytes = std::bit_ceil(std::max(bytes, least_bytes))};
  if (found == buffers_.end()) {
    check(driver().cuMemHostAlloc(&buffer.data, buffer.bytes, CU_MEMHOSTALLOC_PORTABLE), "allocating pinned memory");
  } else {
    buffer = std::move(*found);
    buffers_.erase(found);
  }
  return buffers_.emplace_back(std::move(buffer));
}

void Staging::upload(std::span<const Upload> uploads, CUstream stream) {
  std::size_t total = 0;
  for (const Upload& upload : uploads) total += upload.bytes;
  if (total == 0) return;
  const std::lock_guard lock(mutex_);
  const ContextScope scope(home_);
  const BesideCapture beside;
  Buffer& buffer = take(total);
  auto* staged = static_cast<std::byte*>(buffer.data);
  for (const auto& [to, from, bytes] : uploads) {
    std::memcpy(staged, from, bytes);
    check(driver().cuMemcpyHtoDAsync(reinterpret_cast<CUdeviceptr>(to), staged, bytes, stream), "copying to the GPU");
    staged += bytes;
  }
  buffer.read = record_event(stream);
}

}  // namespace attnjit::detail
