#include "reference/runner.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>

#include "runtime/tensor_fields.h"
#include "support/fail.h"

namespace attnjit::reference {
namespace {

constexpr std::size_t guard_bytes = 256;

bool is_written(const AttentionArgs& args, const Tensor& member) {
  return std::ranges::any_of(detail::tensor_fields<AttentionArgs>, [&](const auto& field) {
    return field.access == detail::Access::write && &field.of(args) == &member;
  });
}

}  // namespace

DeviceMemory::~DeviceMemory() {
  for (const auto& [data, bytes] : sizes_) device_->release(data);
}

void* DeviceMemory::allocate(std::size_t bytes) {
  auto* data = static_cast<std::byte*>(device_->allocate(bytes));
  sizes_[data] = bytes;
  return data;
}

void* DeviceMemory::allocate_poisoned(std::size_t bytes) {
  void* data = allocate(bytes);
  poison(data);
  return data;
}

Tensor DeviceMemory::upload(const HostMemory& host, const Tensor& tensor) { return place(host, tensor, true); }
Tensor DeviceMemory::mirror(const HostMemory& host, const Tensor& tensor) { return place(host, tensor, false); }

Tensor DeviceMemory::place(const HostMemory& host, const Tensor& tensor, bool copy) {
  if (!tensor) return tensor;
  const HostMemory::Buffer& buffer = host.buffer_of(tensor.data);
  std::byte*& base = copies_[buffer.data];
  if (base == nullptr) {
    base = static_cast<std::byte*>(copy ? allocate(buffer.bytes) : allocate_poisoned(buffer.bytes));
    if (copy) device_->upload(base, buffer.data.get(), buffer.bytes, nullptr);
    device_->synchronize(nullptr);
  }
  Tensor view = tensor;
  view.data = base + (address(tensor, {}) - buffer.data.get());
  return view;
}

Tensor DeviceMemory::download(const Tensor& tensor, HostMemory& to) const {
  if (!tensor) return tensor;
  const std::span<std::byte> allocation = allocation_of(tensor.data);
  std::byte* base = address(to.allocate(DType::uint8, {std::ssize(allocation)}), {});
  device_->download(base, allocation.data(), allocation.size(), nullptr);
  Tensor view = tensor;
  view.data = base + (address(tensor, {}) - allocation.data());
  return view;
}

void DeviceMemory::poison(const void* pointer) {
  const std::span<std::byte> allocation = allocation_of(pointer);
  device_->fill(allocation.data(), 0xff, allocation.size(), nullptr);
  device_->synchronize(nullptr);
}

std::span<std::byte> DeviceMemory::allocation_of(const void* pointer) const {
  auto* at = static_cast<std::byte*>(const_cast<void*>(pointer));
  if (const auto after = sizes_.upper_bound(at); after != sizes_.begin()) {
    const auto [data, bytes] = *std::prev(after);
    if (at <= data + bytes) return {data, bytes};
  }
  detail::refuse("the tensor at {} does not belong to this DeviceMemory", pointer);
}

DeviceProblem::DeviceProblem(std::shared_ptr<detail::Device> device, const Problem& problem)
    : memory(std::move(device)), batch(problem.batch), args(problem.args), capacity(problem.capacity) {
  for_each_tensor(batch, args, [&](const std::string&, Tensor& tensor) {
    tensor = is_written(args, tensor) ? memory.mirror(problem.memory, tensor) : memory.upload(problem.memory, tensor);
  });
}

Workspace DeviceProblem::workspace(const Dispatch& attention) {
  const std::size_t bytes = attention.workspace_bytes(capacity);
  // The emulator checks every access against its allocation, so only a GPU needs guard bytes.
  const bool guarded = memory.device().compiler() == nullptr;
  auto* data = static_cast<std::byte*>(memory.allocate_poisoned(bytes + (guarded ? guard_bytes : 0)));
  if (guarded) guards_.push_back(data + bytes);
  return {.data = data, .bytes = bytes};
}

void DeviceProblem::poison_outputs() {
  for_each_tensor(batch, args, [&](const std::string&, const Tensor& tensor) {
    if (tensor && is_written(args, tensor)) memory.poison(tensor.data);
  });
}

Result DeviceProblem::result(Stream stream) const {
  memory.device().synchronize(stream);
  for (const std::byte* guard : guards_) {
    std::array<std::uint8_t, guard_bytes> found{};
    memory.device().download(found.data(), guard, found.size(), nullptr);
    if (std::count(found.begin(), found.end(), 0xff) != guard_bytes) {
      detail::fail(ErrorCode::device_failed, "a kernel wrote past the end of the workspace");
    }
  }
  Result outputs;
  outputs.out = memory.download(args.out, outputs.memory);
  outputs.lse = memory.download(args.lse, outputs.memory);
  return outputs;
}

Result run(std::shared_ptr<detail::Device> device, const Dispatch& attention, const Problem& problem) {
  DeviceProblem placed(std::move(device), problem);
  attention.run(attention.schedule(placed.batch, placed.capacity, placed.workspace(attention)), placed.args);
  return placed.result();
}

}  // namespace attnjit::reference
