#include "machine.h"

#include <cmath>
#include <functional>
#include <iostream>
#include <numeric>

#include "emulator/emulator.h"
#include "reference/host_tensor.h"
#include "runtime/cuda_device.h"

using namespace attnjit;

Machine::Machine() : device_(detail::installed_arch() ? detail::open_cuda_device() : emulator::make_device()) {}

bool Machine::has_gpu() const { return device_->info().ordinal.has_value(); }

Tensor Machine::zeros(DType dtype, const Shape& shape) const { return upload(dtype, shape, Values(count(shape))); }

Tensor Machine::upload(DType dtype, const Shape& shape, const Values& values) const {
  const Tensor tensor(device_->allocate(count(shape) * bits(dtype) / 8), dtype, shape);
  write(tensor, values);
  return tensor;
}

Workspace Machine::workspace(const Dispatch& attention, const Capacity& capacity) const {
  const std::size_t bytes = attention.workspace_bytes(capacity);
  return {.data = device_->allocate(bytes), .bytes = bytes};
}

void Machine::write(const Tensor& tensor, const Values& values) const {
  reference::HostMemory host;
  const std::vector<std::byte> bytes = reference::bytes(host.floats(values, tensor.dtype, {tensor.elements()}));
  device_->upload(tensor.data, bytes.data(), bytes.size(), nullptr);
}

Values Machine::download(const Tensor& tensor) const {
  std::int64_t span = 1;
  for (int dim = 0; dim < tensor.rank; ++dim) span += tensor.strides[dim] * (tensor.shape[dim] - 1);
  std::vector<std::byte> bytes(span * bits(tensor.dtype) / 8);
  device_->download(bytes.data(), tensor.data, bytes.size(), nullptr);
  Tensor copy = tensor;
  copy.data = bytes.data();
  return reference::values(copy);
}

Values Machine::normal(std::int64_t size, double deviation) {
  std::normal_distribution<double> distribution(0, deviation);
  Values values(size);
  for (double& value : values) value = distribution(random_);
  return values;
}

std::int64_t Machine::count(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

int report(const char* what, const Values& found, const Values& expected, double tolerance) {
  double error = 0;
  double size = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    error = std::hypot(error, found.at(i) - expected[i]);
    size = std::hypot(size, expected[i]);
  }
  std::cout << what << ": relative error " << error / size << "\n";
  return error / size < tolerance ? 0 : 1;
}

int main() {
  try {
    Machine machine;
    return run_example(machine);
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
