// Runs a few lines of CUDA as a kernel in the emulator.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "emulator/emulator.h"

namespace attnjit::test {

struct SnippetShape {
  int threads = 32;
  int blocks = 1;
  int shared_bytes = 1024;
  detail::Order order = detail::Order::serial;
};

/// The lines see `p.in`, `p.out`, `p.map`, the thread's index `t`, shared memory's address `smem`, and every
/// instruction.
class Snippet {
 public:
  explicit Snippet(const std::string& body, const SnippetShape& shape = {}, const emulator::Options& options = {});

  template <class T>
  void input(const std::vector<T>& values) {
    params_.in = device_->allocate(values.size() * sizeof(T));
    device_->upload(params_.in, values.data(), values.size() * sizeof(T), nullptr);
  }

  /// Makes `p.map` a view of the input.
  void map(detail::TensorMapShape view);

  /// Launches the kernel with room for `count` results, which start as 0xFF.
  template <class T>
  std::vector<T> run(std::size_t count) {
    std::vector<T> results(count);
    launch(results.data(), count * sizeof(T));
    return results;
  }

  /// What the emulator reports, or "no fault". The output has room for one word from each thread.
  std::string fault();

  /// Such as "snippet.cu:412", for the first line of the rendered source that holds the text.
  std::string place_of(const std::string& text) const;

 private:
  void launch(void* results, std::size_t bytes);

  struct alignas(128) {
    unsigned char map[128];
    void* in;
    void* out;
  } params_{};
  SnippetShape shape_;
  std::string source_;
  std::shared_ptr<detail::Device> device_;
  std::unique_ptr<detail::Function> function_;
};

}  // namespace attnjit::test
