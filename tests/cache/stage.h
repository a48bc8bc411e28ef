// What the tests of the cache operations share.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <functional>

#include <string>
#include <string_view>
#include <vector>

#include "attnjit/attnjit.h"
#include "reference/generate.h"
#include "reference/runner.h"
#include "support/rig.h"

namespace attnjit::cache_test {

using namespace reference;

using test::Families;
using test::Rig;

/// `keys` are the inside of a JSON spec.
Spec spec_of(std::string_view keys);

/// Registers a test for each case, under the case's name. One that is `portable` is planned for sm_80, which has no
/// fp8 instructions and no dependent launches. Returns true.
template <class Case, class Body>
bool add_cases(const std::string& suite, const std::vector<Case>& cases, Body body) {
  for (const Case& each : cases) {
    test::add_device_test(
        suite, each.name, [=](const Rig& rig) { body(rig, each); },
        each.portable ? Families::portable : Families::hopper);
  }
  return true;
}

/// Host tensors and their copies on the device.
class Stage {
 public:
  explicit Stage(const Rig& rig, HostMemory buffers = {}) : host(std::move(buffers)), memory(rig.device) {}

  HostMemory host;
  DeviceMemory memory;

  /// Normal values, but uniform ones with that deviation for f32.
  Tensor random(DType dtype, const Shape& shape, double deviation = 1);
  /// Sets every byte of the buffer that holds a host tensor.
  void fill_buffer(const Tensor& tensor, std::uint8_t byte) const;
  Tensor indices(const std::vector<int>& values, DType dtype) {
    return host.floats({values.begin(), values.end()}, dtype);
  }

  Tensor up(const Tensor& tensor) { return memory.upload(host, tensor); }
  Batch up(Batch batch);
  Tensor zeros(DType dtype, const Shape& shape) { return up(host.allocate(dtype, shape)); }
  Tensor ints(const std::vector<int>& values, const Shape& shape = {}) { return up(host.ints(values, shape)); }
  /// What the device's copy of a host tensor holds now.
  Tensor down(const Tensor& tensor) { return memory.download(up(tensor), host); }

  /// Whether the device's copy of the tensor's whole buffer has the host's bytes.
  testing::AssertionResult matches_host(const Tensor& tensor);

 private:
  std::uint64_t seeds_ = 0;
};

/// A dense int32 tensor on the rig's device.
std::vector<int> read_ints(const Rig& rig, const Tensor& tensor);

/// Copies one row of channels between host tensors of one dtype.
void copy_row(const Tensor& to, const Tensor& from);

/// Whether `call` throws an Error with this code whose message contains `words`.
testing::AssertionResult fails(const std::function<void()>& call, std::string_view words,
                               ErrorCode code = ErrorCode::invalid_argument);

}  // namespace attnjit::cache_test
