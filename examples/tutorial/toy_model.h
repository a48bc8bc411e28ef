// Stands in for all of a Llama but its attention. It draws Q, K and V at random, and checks what attention makes of
// them against its own arithmetic on the host.
#pragma once

#include <map>
#include <vector>

#include "machine.h"

class ToyModel {
 public:
  ToyModel(Machine& machine, const attnjit::Spec& spec, int layers, int max_tokens);

  /// `[max_tokens, heads + 2 * kv_heads, head_dim]`, at an address that never changes.
  attnjit::Tensor qkv(int layer) const { return qkv_.select(0, layer); }
  /// `[max_tokens, heads, head_dim]`, likewise.
  attnjit::Tensor out(int layer) const { return out_.select(0, layer); }

  /// Fills each layer's `qkv` for the new tokens of a step.
  void project(const std::vector<attnjit::Extension>& step);
  /// Waits for that step, and keeps each layer's `out`.
  void read_output();
  /// Prints the error of the outputs that were read since the last report, and returns an exit status.
  int report(const char* what);

 private:
  using History = std::vector<Values>;  ///< The `qkv` of each token of a request, after RoPE.

  void rotate(Values& token, std::size_t position) const;
  void expect_attention(const History& history);

  Machine& machine_;
  attnjit::Spec spec_;
  attnjit::Tensor qkv_;
  attnjit::Tensor out_;
  std::vector<std::map<attnjit::RequestId, History>> layers_;
  int step_tokens_ = 0;
  Values found_;
  Values expected_;
};
