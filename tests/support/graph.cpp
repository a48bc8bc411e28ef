#include "support/graph.h"

#include <gtest/gtest.h>

namespace attnjit::test {

using detail::check;
using detail::driver;

std::shared_ptr<CUstream_st> make_stream() {
  CUstream stream = nullptr;
  check(driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "creating a stream");
  return {stream, [](CUstream done) {
            driver().cuStreamSynchronize(done);
            driver().cuStreamDestroy(done);
          }};
}

std::shared_ptr<CUgraphExec_st> capture(CUstream stream, const std::function<void()>& calls) {
  check(driver().cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL), "beginning a capture");
  EXPECT_NO_THROW(calls());
  CUgraph graph = nullptr;
  check(driver().cuStreamEndCapture(stream, &graph), "ending a capture");
  const std::shared_ptr<CUgraph_st> owner(graph, driver().cuGraphDestroy);
  CUgraphExec executable = nullptr;
  check(driver().cuGraphInstantiateWithFlags(&executable, graph, 0), "instantiating a graph");
  return {executable, driver().cuGraphExecDestroy};
}

}  // namespace attnjit::test
