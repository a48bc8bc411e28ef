// Streams and CUDA graphs, for tests that run on a GPU and hold `Rig::exclusive`.
#pragma once

#include <functional>
#include <memory>

#include "runtime/driver.h"

namespace attnjit::test {

/// It does not wait for the default stream.
std::shared_ptr<CUstream_st> make_stream();

std::shared_ptr<CUgraphExec_st> capture(CUstream stream, const std::function<void()>& calls);

}  // namespace attnjit::test
