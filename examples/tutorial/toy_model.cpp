#include "toy_model.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <numeric>
#include <utility>

ToyModel::ToyModel(Machine& machine, const attnjit::Spec& spec, int layers, int max_tokens)
    : machine_(machine),
      spec_(spec),
      qkv_(machine.zeros(spec.dtype, {layers, max_tokens, spec.heads + 2 * *spec.kv_heads, spec.head_dim})),
      out_(machine.zeros(*spec.out_dtype, {layers, max_tokens, spec.heads, spec.head_dim})),
      layers_(layers) {}

void ToyModel::project(const std::vector<attnjit::Extension>& step) {
  machine_.write(qkv_, machine_.normal(qkv_.elements()));
  for (int layer = 0; layer < std::ssize(layers_); ++layer) {
    step_tokens_ = 0;
    for (const auto& [id, tokens] : step) {
      History& history = layers_[layer][id];
      for (int i = 0; i < tokens; ++i) {
        history.push_back(machine_.download(qkv(layer).select(0, step_tokens_++)));
        rotate(history.back(), history.size() - 1);
        expect_attention(history);
      }
    }
  }
}

void ToyModel::read_output() {
  std::ranges::copy(machine_.download(out_.slice(1, 0, step_tokens_)), std::back_inserter(found_));
}

int ToyModel::report(const char* what) {
  return ::report(what, std::exchange(found_, {}), std::exchange(expected_, {}), 1e-2);
}

/// RoPE, on the heads of Q and K.
void ToyModel::rotate(Values& token, std::size_t position) const {
  const int pairs = spec_.head_dim / 2;
  for (int head = 0; head < spec_.heads + *spec_.kv_heads; ++head) {
    double* x = &token[head * spec_.head_dim];
    for (int i = 0; i < pairs; ++i) {
      const double angle = position * std::pow(spec_.position_encoding.theta, -1.0 * i / pairs);
      const std::complex turned = std::complex(x[i], x[i + pairs]) * std::polar(1.0, angle);
      x[i] = turned.real();
      x[i + pairs] = turned.imag();
    }
  }
}

/// Causal attention for the last token of the history.
void ToyModel::expect_attention(const History& history) {
  const int dim = spec_.head_dim;
  const int kv_heads = *spec_.kv_heads;
  for (int head = 0; head < spec_.heads; ++head) {
    const double* q = &history.back()[head * dim];
    Values sums(dim);
    double total = 0;
    for (const Values& token : history) {
      const double* k = &token[(spec_.heads + head / (spec_.heads / kv_heads)) * dim];
      const double* v = k + kv_heads * dim;
      const double weight = std::exp(*spec_.scale * std::inner_product(q, q + dim, k, 0.0));
      for (int i = 0; i < dim; ++i) sums[i] += weight * v[i];
      total += weight;
    }
    for (const double sum : sums) expected_.push_back(sum / total);
  }
}
