#include "runtime/page_store.h"

#include "runtime/checks.h"
#include "support/fail.h"

namespace attnjit::detail {

PageStore page_store(std::string_view name, const Tensor& tensor, int pages) {
  if (tensor.rank < 2 || tensor.shape[0] != pages || tensor.elements() == 0 || tensor.data == nullptr) {
    refuse("{} has rank {} and {} pages; accepted: device memory of shape [pages = {}, ...]", name, tensor.rank,
           tensor.shape[0], pages);
  }
  check_distinct(name, tensor);
  const std::int64_t elements = tensor.elements() / pages;
  std::int64_t span = 1;
  for (int dim = 1; dim < tensor.rank; ++dim) span += tensor.strides[dim] * (tensor.shape[dim] - 1);
  if (span != elements) {
    refuse("{} spreads a page of {} elements over {}; accepted: no gaps inside a page, so pass the whole buffer", name,
           elements, span);
  }
  const std::int64_t size = element_bytes(tensor.dtype);
  return {static_cast<std::byte*>(tensor.data), tensor.strides[0] * size, static_cast<std::size_t>(elements * size)};
}

}  // namespace attnjit::detail
