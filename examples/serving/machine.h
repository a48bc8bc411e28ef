// Stands in for an engine's tensor library, so that the examples run on a GPU or, without one, in the emulator.
// Everything else in them is attnjit's public API.
#pragma once

#include <attnjit/attnjit.h>

#include <cstdint>
#include <memory>
#include <random>
#include <vector>

using Shape = std::vector<std::int64_t>;
using Values = std::vector<double>;

class Machine {
 public:
  Machine();

  /// For `PlannerOptions` and `PagedCacheOptions`. An engine leaves those fields out.
  const std::shared_ptr<attnjit::detail::Device>& device() const { return device_; }
  bool has_gpu() const;

  // Dense tensors that last until the process ends.
  attnjit::Tensor zeros(attnjit::DType dtype, const Shape& shape) const;
  attnjit::Tensor upload(attnjit::DType dtype, const Shape& shape, const Values& values) const;
  attnjit::Tensor ints(const Shape& shape, const Values& values) const {
    return upload(attnjit::DType::int32, shape, values);
  }
  attnjit::Tensor random(attnjit::DType dtype, const Shape& shape) {
    return upload(dtype, shape, normal(count(shape)));
  }
  attnjit::Workspace workspace(const attnjit::Dispatch& attention, const attnjit::Capacity& capacity) const;

  /// Replaces the elements of a dense tensor.
  void write(const attnjit::Tensor& tensor, const Values& values) const;
  /// Waits for the default stream, and gives the elements of any view in row-major order.
  Values download(const attnjit::Tensor& tensor) const;

  Values normal(std::int64_t size, double deviation = 1);

 private:
  static std::int64_t count(const Shape& shape);

  std::shared_ptr<attnjit::detail::Device> device_;
  std::mt19937 random_;
};

/// Prints the relative L2 distance between two results, and returns an exit status.
int report(const char* what, const Values& found, const Values& expected, double tolerance);

/// Each example defines this. `main` calls it, and prints any error.
int run_example(Machine& machine);
