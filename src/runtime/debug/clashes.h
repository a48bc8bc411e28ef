// Requests that spoil each other's keys. docs/debugging.md gives the rules. The batch's bounds have been checked.
#pragma once

#include <functional>

#include "runtime/debug/bounds.h"

namespace attnjit::detail {

using KeysOf = std::function<Interval(const HostRequest&)>;

/// For a write through the batch's tables: a page has one writer, and nobody holds its new rows at other positions.
void check_writers(const HostBatch& host, const KeysOf& written);

/// For a write through `slots`: each is in the cache and has one token. `host` is null for an empty batch, and
/// otherwise a page must have one writer too.
void check_slots(const HostBatch* host, const HostCopy& slots, const CacheSizes& cache, int page_size);

/// Requests whose pages are all the same: forks that were never copied, or else requests that only read.
enum class Twins { refused, allowed };

/// For attention, which cannot know of a write: the newest keys of two requests are never in one page.
void check_newest_pages(const HostBatch& host, Twins twins);

}  // namespace attnjit::detail
