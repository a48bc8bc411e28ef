#include "runtime/page_store.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <functional>

#include "runtime/checks.h"
#include "runtime/elements.h"
#include "support/fail.h"

namespace attnjit::detail {
namespace {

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
  return {static_cast<char*>(tensor.data), tensor.strides[0] * size, elements * size};
}

/// The dimensions that may count a page's tokens.
std::vector<int> token_dims(std::string_view name, const Tensor& tensor, int given, int page_size) {
  if (given != 0) {
    if (given < tensor.rank && tensor.shape[given] == page_size) return {given};
    refuse("token_dim is {}, and {} has the shape {}; accepted: a dimension of page_size, which is {}", given, name,
           shape_of(tensor), page_size);
  }
  std::vector<int> dims;
  for (int dim = 1; dim < tensor.rank; ++dim) {
    const bool has_channels = dim >= 3 && dim == tensor.rank - 1;
    if (tensor.shape[dim] == page_size && (dims.empty() || !has_channels)) dims.push_back(dim);
  }
  return dims;
}

bool overlap(const PageStore& a, const PageStore& b) {
  return std::less()(a.data, b.data + b.bytes) && std::less()(b.data, a.data + a.bytes);
}

}  // namespace

PageStores page_stores(const PagedCacheOptions& options, int page_size) {
  PageStores all;
  std::string& why = all.why_no_tokens;
  if (options.storage.empty()) why = "the option storage is empty; accepted: every layer's K, V and block scales";
  for (std::size_t i = 0; i < options.storage.size(); ++i) {
    const Tensor& tensor = options.storage[i];
    const std::string name = formatted("storage[{}]", i);
    PageStore store = page_store(name, tensor, options.pages);
    const std::vector<int> dims = token_dims(name, tensor, options.token_dim, page_size);
    if (page_size == 1) {
      store.token_stride = store.bytes;
    } else if (dims.size() == 1) {
      store.token_stride = tensor.strides[dims[0]] * element_bytes(tensor.dtype);
    } else if (why.empty()) {
      why = formatted("{} has the shape {}, with {} dimensions of page_size, which is {}; {}", name, shape_of(tensor),
                      dims.size(), page_size,
                      dims.empty() ? "accepted: a view that has one" : "name the tokens' in the option token_dim");
    }
    if (std::ranges::count(all.stores, store) > 0) continue;
    if (why.empty() && std::ranges::any_of(all.stores, [&](const PageStore& other) { return overlap(store, other); })) {
      why = formatted("{} overlaps an earlier tensor; accepted: each byte of a page in one tensor", name);
    }
    all.stores.push_back(store);
  }
  return all;
}

}  // namespace attnjit::detail
