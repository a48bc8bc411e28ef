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
    }
    for (void* data : pinned_) driver().cuMemFreeHost(data);
  });
}

Staging::Buffer& Staging::take(std::size_t bytes) {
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
  } else if (found == buffers_.end()) {
    pin_more(bytes);
    found = buffers_.begin();
  }
  Buffer buffer = std::move(*found);
  buffers_.erase(found);
  return buffers_.emplace_back(std::move(buffer));
}

// Pinning takes far longer than an upload, so small buffers come many at a time.
void Staging::pin_more(std::size_t bytes) {
  constexpr std::size_t least_buffer = std::size_t{64} << 10, least_pinned = std::size_t{2} << 20;
  const std::size_t each = std::bit_ceil(std::max(bytes, least_buffer)), total = std::max(each, least_pinned);
  void* data = nullptr;
  check(driver().cuMemHostAlloc(&data, total, CU_MEMHOSTALLOC_PORTABLE), "allocating pinned memory");
  pinned_.push_back(data);
  for (std::size_t at = 0; at < total; at += each) buffers_.push_front({static_cast<std::byte*>(data) + at, each});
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
