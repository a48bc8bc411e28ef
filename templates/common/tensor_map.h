// A CUtensorMap, which the host encodes and TMA reads.
#pragma once

struct alignas(128) TensorMap {
  unsigned long long opaque[16];
};
