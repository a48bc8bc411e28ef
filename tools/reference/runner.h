// Runs a host problem on a device, be it a GPU or the emulator.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <vector>

#include "attnjit/dispatch.h"
#include "reference/compare.h"
#include "reference/problem.h"
#include "runtime/device.h"

namespace attnjit::reference {

/// Device allocations that are released together. All copies use the default stream, and are complete on return.
class DeviceMemory {
 public:
  explicit DeviceMemory(std::shared_ptr<detail::Device> device) : device_(std::move(device)) {}
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;
  ~DeviceMemory();

  detail::Device& device() const { return *device_; }

  void* allocate(std::size_t bytes);
  /// An allocation with every byte 0xFF.
  void* allocate_poisoned(std::size_t bytes);

  /// The same view of a device copy of the tensor's whole buffer. Views of one buffer share one allocation.
  Tensor upload(const HostMemory& host, const Tensor& tensor);
  /// Like `upload`, but the copy holds 0xFF.
  Tensor mirror(const HostMemory& host, const Tensor& tensor);
  /// The same view of a new host copy of the allocation that holds the tensor.
  Tensor download(const Tensor& tensor, HostMemory& to) const;
  /// Sets every byte of the allocation that holds `pointer` to 0xFF.
  void poison(const void* pointer);

 private:
  Tensor place(const HostMemory& host, const Tensor& tensor, bool copy);
  std::span<std::byte> allocation_of(const void* pointer) const;

  std::shared_ptr<detail::Device> device_;
  std::map<std::byte*, std::size_t> sizes_;
  /// By host buffer, which is kept so that no other takes its address.
  std::map<std::shared_ptr<std::byte>, std::byte*> copies_;
};

/// A problem's tensors on a device, each buffer in an allocation of its own, with `out` and `lse` set to 0xFF.
class DeviceProblem {
 public:
  DeviceProblem(std::shared_ptr<detail::Device> device, const Problem& problem);

  DeviceMemory memory;
  Batch batch;
  AttentionArgs args;
  Capacity capacity;

  /// A new workspace of exactly the size that `capacity` needs, set to 0xFF.
  Workspace workspace(const Dispatch& attention);
  void poison_outputs();
  /// Waits for the stream and downloads the outputs. Throws if a kernel wrote past the end of a workspace.
  Result result(Stream stream = nullptr) const;

 private:
  std::vector<const std::byte*> guards_;
};

/// Uploads, schedules, runs once and downloads.
Result run(std::shared_ptr<detail::Device> device, const Dispatch& attention, const Problem& problem);

}  // namespace attnjit::reference
