// Stands in for an engine's CUDA graphs.
#pragma once

#include <functional>
#include <memory>

#include "machine.h"

struct CUgraphExec_st;

class Graph {
 public:
  using Calls = std::function<void(attnjit::Stream)>;

  /// Records what `calls` queues on the stream that it is given, and runs none of it.
  Graph(const Machine& machine, Calls calls);

  /// False in the emulator, which has no graphs: there, each replay makes the calls again.
  bool captured() const { return executable_ != nullptr; }
  /// Queues the recorded work on the default stream.
  void replay() const;

 private:
  Calls calls_;
  std::shared_ptr<CUgraphExec_st> executable_;
};
