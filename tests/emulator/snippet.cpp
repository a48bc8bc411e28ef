#include "emulator/snippet.h"

#include <algorithm>

#include "attnjit/error.h"
#include "codegen/render.h"

namespace attnjit::test {
namespace {

constexpr const char* opening = R"(#include "ptx/barrier.cuh"
#include "ptx/copy.cuh"
#include "ptx/fp8.cuh"
#include "ptx/launch.cuh"
#include "ptx/math.cuh"
#include "ptx/matrix.cuh"
#include "ptx/memory.cuh"
#include "ptx/mma.cuh"
#include "ptx/tma.cuh"
#include "ptx/wgmma.cuh"

struct Params {
  TensorMap map;
  const u32* in;
  u32* out;
};

DEVICE u64 descriptor(u32 address, u64 leading, u64 stride) {
  return 1ull << 62 | stride / 16 << 32 | leading / 16 << 16 | address / 16;
}

extern "C" __global__ void __launch_bounds__(1024, 1) snippet(const __grid_constant__ Params p) {
  const int t = threadIdx.x;
  const u32 smem = shared_address(&shared_memory<u8>());
)";

}  // namespace

Snippet::Snippet(const std::string& body, const SnippetShape& shape, const emulator::Options& options)
    : shape_(shape), device_(emulator::make_device(options)) {
  detail::Recipe recipe;
  recipe.launch = {.name = "snippet", .threads = shape.threads, .shared_bytes = shape.shared_bytes};
  recipe.entry = "snippet.cu";
  recipe.facts = {detail::Constant::flag("DEPENDENT_LAUNCH", true)};
  recipe.generated = {{"snippet.cu", opening + body + "\n}\n", true}};
  source_ = detail::render(recipe, Spec{.heads = 1, .head_dim = 64}, options.arch);
  function_ = device_->load(recipe.launch, device_->compiler()->compile("snippet", source_).code);
}

void Snippet::map(detail::TensorMapShape view) {
  view.data = params_.in;
  device_->encode_tensor_map(params_.map, view);
}

void Snippet::launch(void* results, std::size_t bytes) {
  params_.out = device_->allocate(bytes);
  function_->launch(
      {.blocks = shape_.blocks, .params = &params_, .params_bytes = sizeof params_, .order = shape_.order});
  device_->download(results, params_.out, bytes, nullptr);
}

std::string Snippet::fault() {
  try {
    run<unsigned>(shape_.threads);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::device_failed) throw;
    return error.what();
  }
  return "no fault";
}

std::string Snippet::place_of(const std::string& text) const {
  const std::string above = source_.substr(0, source_.find(text));
  return "snippet.cu:" + std::to_string(std::ranges::count(above, '\n') + 1);
}

}  // namespace attnjit::test
