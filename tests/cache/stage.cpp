#include "cache/stage.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "reference/numbers.h"

namespace attnjit::cache_test {

Spec spec_of(std::string_view keys) { return Spec::from_json('{' + std::string(keys) + '}'); }

Tensor Stage::random(DType dtype, const Shape& shape, double deviation) {
  const Tensor tensor = host.allocate(dtype, shape);
  const std::uint64_t seed = random_bits(77, seeds_++);
  const auto count = static_cast<std::size_t>(tensor.elements());
  if (dtype != DType::f32) {
    Noise::normal(dtype, deviation).fill(seed, 0, {address(tensor, {}), count * element_bytes(dtype)});
    return tensor;
  }
  const double step = deviation * std::sqrt(3.0) * 0x1p-63;
  for (std::size_t i = 0; i < count; ++i) {
    const auto bits = static_cast<std::int64_t>(random_bits(seed, i));
    static_cast<float*>(tensor.data)[i] = static_cast<float>(static_cast<double>(bits) * step);
  }
  return tensor;
}

void Stage::fill_buffer(const Tensor& tensor, std::uint8_t byte) const {
  if (!tensor) return;
  const HostMemory::Buffer& buffer = host.buffer_of(tensor.data);
  std::memset(buffer.data.get(), byte, buffer.bytes);
}

Batch Stage::up(Batch batch) {
  AttentionArgs none;
  for_each_tensor(batch, none, [&](const std::string&, Tensor& tensor) { tensor = up(tensor); });
  return batch;
}

testing::AssertionResult Stage::matches_host(const Tensor& tensor) {
  if (!tensor) return testing::AssertionSuccess();
  HostMemory scratch;
  const HostMemory::Buffer& found = scratch.buffer_of(memory.download(up(tensor), scratch).data);
  const HostMemory::Buffer& expected = host.buffer_of(tensor.data);
  const std::byte* begin = expected.data.get();
  if (std::memcmp(begin, found.data.get(), expected.bytes) == 0) return testing::AssertionSuccess();
  const auto [wanted, got] = std::mismatch(begin, begin + expected.bytes, found.data.get());
  return testing::AssertionFailure() << "byte " << wanted - begin << " of the buffer of " << describe(tensor) << " is "
                                     << static_cast<int>(*got) << ", not " << static_cast<int>(*wanted);
}

std::vector<int> read_ints(const Rig& rig, const Tensor& tensor) {
  std::vector<int> values(tensor.elements());
  rig.device->download(values.data(), tensor.data, sizeof(int) * values.size(), nullptr);
  return values;
}

void copy_row(const Tensor& to, const Tensor& from) {
  std::memmove(to.data, from.data, from.elements() * element_bytes(from.dtype));
}

testing::AssertionResult fails(const std::function<void()>& call, std::string_view words, ErrorCode code) {
  try {
    call();
  } catch (const Error& error) {
    if (error.code() == code && std::string_view(error.what()).find(words) != std::string_view::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "code " << static_cast<int>(error.code()) << ": " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace attnjit::cache_test
