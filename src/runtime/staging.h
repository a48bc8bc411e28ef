// Uploads that do not wait. The driver may hold the host back until a copy from pageable memory is done, so the bytes
// go through pinned buffers, each of which is used again once the GPU has read it.
#pragma once

#include <cstddef>
#include <deque>
#include <mutex>
#include <span>
#include <vector>

#include "runtime/device.h"
#include "runtime/driver.h"

namespace attnjit::detail {

class Staging {
 public:
  explicit Staging(const Home& home) : home_(home) {}
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  void upload(std::span<const Upload> uploads, CUstream stream);

 private:
  struct Buffer {
    void* data = nullptr;
    std::size_t bytes = 0;
    OwnedEvent read{};
  };

  Buffer& take(std::size_t bytes);
  /// Puts at least one new buffer in front.
  void pin_more(std::size_t bytes);

  Home home_;
  std::mutex mutex_;
  std::vector<void*> pinned_;
  std::deque<Buffer> buffers_;  ///< The one that was used longest ago comes first.
};

}  // namespace attnjit::detail
