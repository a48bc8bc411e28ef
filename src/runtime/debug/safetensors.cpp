#include "runtime/debug/safetensors.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "runtime/checks.h"
#include "runtime/elements.h"
#include "support/arithmetic.h"

namespace attnjit::detail {

std::string to_safetensors(const TensorMapping& tensors, const Metadata& metadata) {
  // Widest elements first, which keeps every tensor aligned.
  std::vector<std::pair<std::string, Tensor>> order(tensors.begin(), tensors.end());
  std::stable_sort(order.begin(), order.end(),
                   [](const auto& a, const auto& b) { return bits(a.second.dtype) > bits(b.second.dtype); });

  nlohmann::json header = nlohmann::json::object();
  if (!metadata.empty()) header["__metadata__"] = metadata;
  std::size_t end = 0;
  for (const auto& [tensor_name, tensor] : order) {
    const std::size_t begin = std::exchange(end, end + tensor.elements() * element_bytes(tensor.dtype));
    header[tensor_name] = {{"shape", shape_of(tensor)}, {"data_offsets", {begin, end}}};
    for (const auto& [tag, dtype] : safetensors_tags) {
      if (dtype == tensor.dtype) header[tensor_name]["dtype"] = tag;
    }
  }
  std::string text = header.dump();
  text.resize(round_up<std::size_t>(text.size(), 8), ' ');

  const std::uint64_t header_bytes = text.size();
  std::string file = std::string(reinterpret_cast<const char*>(&header_bytes), sizeof header_bytes) + text;
  file.resize(file.size() + end);
  char* next = file.data() + file.size() - end;
  for (const auto& [tensor_name, tensor] : order) {
    copy_elements(tensor, Tensor(next, tensor.dtype, shape_of(tensor)));
    next += tensor.elements() * element_bytes(tensor.dtype);
  }
  return file;
}

}  // namespace attnjit::detail
