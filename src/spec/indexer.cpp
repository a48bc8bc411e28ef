// The rules of a spec's `indexer`, and the spec of its cache.
#include "spec/checks.h"
#include "spec/limits.h"
#include "spec/storage.h"
#include "spec/traits.h"

namespace attnjit {

void detail::check_indexer(const Spec& spec) {
  const Indexer& indexer = *spec.indexer;
  if (!spec.select) reject("indexer is set, but there are no lists for it to write; set select");
  const Select& select = *spec.select;
  check_range("indexer.heads", indexer.heads, 1, limits::indexer_heads);
  if (indexer.head_dim < 64 || indexer.head_dim > 256 || indexer.head_dim % 64 != 0) {
    reject("indexer.head_dim is {}; it must be 64, 128, 192 or 256", indexer.head_dim);
  }
  check_dtype("indexer.dtype", indexer.dtype, {DType::f16, DType::bf16, DType::fp8_e4m3});
  check_enum("indexer.score", indexer.score, index_score_names);
  if (select.queries != 1) reject("select.queries is {}; with an indexer it must be 1", select.queries);
  if (spec.mask.sink_tokens) reject("mask.sink_tokens is set; an indexer takes indexer.first in its place");

  if (indexer.score == IndexScore::max) {
    if (select.unit % 16 != 0) {
      reject("select.unit is {}; with indexer.score max it must be a multiple of 16", select.unit);
    }
    if (indexer.heads != select_lists(spec)) {
      reject("indexer.heads is {}; with indexer.score max it must be {}, one for each list of select", indexer.heads,
             select_lists(spec));
    }
  } else {
    if (select.per != SelectPer::query) reject("select.per must be query, as indexer.score relu_sum makes one list");
    if (spec.page_size % select.unit != 0) {
      reject("page_size is {}; with indexer.score relu_sum it must be a multiple of select.unit, which is {}",
             spec.page_size, select.unit);
    }
  }
  const int picks = select.count - (index_row_keys(spec) > 1 ? 1 : 0);
  if (picks == 0) reject("select.count is 1, which the unfinished unit takes; it must be at least 2");
  check_range("indexer.first", indexer.first, 0, picks);
  check_range("indexer.last", indexer.last, 0, picks - indexer.first);
}

Spec Spec::index_cache() const {
  const Spec spec = resolved();
  if (!indexer) detail::reject("the spec has no indexer, and so no index cache");
  return detail::index_cache_of(spec).resolved();
}

}  // namespace attnjit
