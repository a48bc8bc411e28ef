// The parts of the DLPack 1.x ABI that a consumer reads.
#pragma once

#include <cstdint>

namespace attnjit::python::dlpack {

enum DeviceType : std::int32_t { cpu = 1, cuda = 2, cuda_host = 3, cuda_managed = 13 };

enum TypeCode : std::uint8_t {
  signed_integer = 0,
  unsigned_integer = 1,
  ieee_float = 2,
  brain_float = 4,
  boolean = 6,
  float8_e4m3fn = 10,
  float8_e5m2 = 12,
  float4_e2m1fn = 17,
};

struct Tensor {
  void* data;
  DeviceType device_type;
  std::int32_t device_id;
  std::int32_t rank;
  TypeCode code;
  std::uint8_t bits;
  std::uint16_t lanes;
  const std::int64_t* shape;
  const std::int64_t* strides;  ///< Null means dense.
  std::uint64_t byte_offset;
};

struct Version {
  std::uint32_t major;
  std::uint32_t minor;
};

/// What a "dltensor_versioned" capsule holds. A "dltensor" capsule starts with the Tensor itself.
struct Versioned {
  static constexpr std::uint64_t read_only = 1;

  Version version;
  void* context;
  void* deleter;
  std::uint64_t flags;
  Tensor tensor;
};

/// What a type's `__dlpack_c_exchange_api__` capsule holds.
struct ExchangeApi {
  Version version;
  const void* older;
  void* allocate;
  void* export_managed;
  void* import_managed;
  int (*view)(void* object, Tensor* tensor);  ///< May be null. On failure it sets a Python error and returns -1.
  /// The stream on which the producer works now, and for which `view` does not wait. It fails likewise.
  int (*current_work_stream)(DeviceType device_type, std::int32_t device_id, void** stream);
};

}  // namespace attnjit::python::dlpack
