#include "graph.h"

#include "runtime/driver.h"

using attnjit::detail::check;
using attnjit::detail::driver;

Graph::Graph(const Machine& machine, Calls calls) : calls_(std::move(calls)) {
  if (!machine.has_gpu()) return;
  CUstream stream = nullptr;  // The default stream cannot be captured.
  check(driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "creating a stream");

  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  check(driver().cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL), "beginning a capture");
  calls_(stream);
  check(driver().cuStreamEndCapture(stream, &graph), "ending a capture");
  check(driver().cuGraphInstantiateWithFlags(&executable, graph, 0), "instantiating a graph");

  executable_.reset(executable, driver().cuGraphExecDestroy);
  check(driver().cuGraphDestroy(graph), "destroying a graph");
  check(driver().cuStreamDestroy(stream), "destroying a stream");
}

void Graph::replay() const {
  if (!captured()) return calls_(nullptr);
  check(driver().cuGraphLaunch(executable_.get(), nullptr), "launching a graph");
}
