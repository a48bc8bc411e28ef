#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "attnjit/tensor.h"

namespace attnjit::detail {

/// The pages of one tensor, each a run of bytes.
struct PageStore {
  std::byte* data = nullptr;
  std::int64_t stride = 0;
  std::size_t bytes = 0;

  std::byte* page(int id) const { return data + id * stride; }
};

/// Checks a tensor of shape `[pages, ...]` with no gaps inside a page.
PageStore page_store(std::string_view name, const Tensor& tensor, int pages);

}  // namespace attnjit::detail
