// How the pages of a PagedCache's storage lie in memory.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "attnjit/paged_cache.h"

namespace attnjit::detail {

/// The pages of one tensor, each a run of bytes.
struct PageStore {
  char* data = nullptr;
  std::int64_t stride = 0;
  std::int64_t bytes = 0;
  std::int64_t token_stride = 0;  ///< 0 if it is not known.

  char* page(int id) const { return data + id * stride; }
  bool operator==(const PageStore&) const = default;
};

struct PageStores {
  std::vector<PageStore> stores;  ///< A tensor that is given twice is here once.
  std::string why_no_tokens;      ///< Why single tokens cannot be moved, or empty.
};

/// Checks that each tensor of `options.storage` has the shape `[pages, ...]` with no gaps inside a page.
PageStores page_stores(const PagedCacheOptions& options, int page_size);

}  // namespace attnjit::detail
