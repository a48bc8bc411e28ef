#include <algorithm>
#include <climits>

#include "c/handles.h"
#include "c/structs.h"
#include "c/tensors.h"

using namespace attnjit;
using namespace attnjit::c;

namespace {

PagedCacheOptions read_cache_options(const attnjit_paged_cache_options* options) {
  const attnjit_paged_cache_options given = read_struct("options", options);
  return {.pages = given.pages,
          .requests = given.requests,
          .max_len = given.max_len,
          .padded = given.padded != 0,
          .storage = convert_each("options.storage", given.storage, given.storage_count, longest_array,
                                  [](const attnjit_tensor& tensor) { return from_c(tensor); }),
          .device = given.device != nullptr ? given.device->value : nullptr,
          .rollback_tokens = given.rollback_tokens,
          .token_dim = given.token_dim};
}

std::vector<Extension> read_step(const attnjit_extension* step, int count) {
  return convert_each("step", step, count, longest_array, [](const attnjit_extension& given) {
    return Extension{given.id, given.tokens};
  });
}

Draft read_draft(const attnjit_draft& given) {
  const std::span<const int> accepted = array_at("accepted", given.accepted, given.accepted_count);
  return {given.id, given.tokens, {accepted.begin(), accepted.end()}};
}

}  // namespace

attnjit_status attnjit_paged_cache_create(const char* spec, const attnjit_paged_cache_options* options,
                                          attnjit_paged_cache** cache) {
  return give(__func__, "cache", cache, [&] {
    return new attnjit_paged_cache{PagedCache(Spec::from_json(required("spec", spec)), read_cache_options(options))};
  });
}

void attnjit_paged_cache_destroy(attnjit_paged_cache* cache) { delete cache; }

attnjit_status attnjit_paged_cache_batch(const attnjit_paged_cache* cache, attnjit_batch* batch) {
  return give_struct(__func__, "batch", batch, [&] {
    const Batch& tables = held("cache", cache).batch();
    attnjit_batch converted{};
    for (const auto& twin : Twins<attnjit_batch>::tensors) converted.*twin.c = to_c(tables.*twin.cpp);
    return converted;
  });
}

attnjit_status attnjit_paged_cache_admit(attnjit_paged_cache* cache, attnjit_request_id id) {
  return guard(__func__, [&] { held("cache", cache).admit(id); });
}

attnjit_status attnjit_paged_cache_admit_with_prefix(attnjit_paged_cache* cache, attnjit_request_id id,
                                                     attnjit_request_id of, int tokens) {
  return guard(__func__, [&] { held("cache", cache).admit(id, {of, tokens}); });
}

attnjit_status attnjit_paged_cache_keep_prefix(attnjit_paged_cache* cache, attnjit_request_id id, attnjit_request_id of,
                                               int tokens) {
  return guard(__func__, [&] { held("cache", cache).keep_prefix(id, {of, tokens}); });
}

attnjit_status attnjit_paged_cache_truncate(attnjit_paged_cache* cache, attnjit_request_id id, int tokens) {
  return guard(__func__, [&] { held("cache", cache).truncate(id, tokens); });
}

attnjit_status attnjit_paged_cache_accept(attnjit_paged_cache* cache, const attnjit_draft* drafts, int draft_count,
                                          attnjit_stream stream) {
  return guard(__func__, [&] {
    held("cache", cache).accept(convert_each("drafts", drafts, draft_count, longest_array, read_draft), stream);
  });
}

attnjit_status attnjit_paged_cache_free(attnjit_paged_cache* cache, attnjit_request_id id) {
  return guard(__func__, [&] { held("cache", cache).free(id); });
}

attnjit_status attnjit_paged_cache_extend(attnjit_paged_cache* cache, const attnjit_extension* step, int step_count,
                                          attnjit_stream stream) {
  return guard(__func__, [&] { held("cache", cache).extend(read_step(step, step_count), stream); });
}

attnjit_status attnjit_paged_cache_pages_needed(const attnjit_paged_cache* cache, const attnjit_extension* step,
                                                int step_count, int* pages) {
  return give(__func__, "pages", pages, [&] { return held("cache", cache).pages_needed(read_step(step, step_count)); });
}

attnjit_status attnjit_paged_cache_fits(const attnjit_paged_cache* cache, const attnjit_extension* step, int step_count,
                                        int* fits) {
  return give(__func__, "fits", fits, [&] { return held("cache", cache).fits(read_step(step, step_count)); });
}

attnjit_status attnjit_paged_cache_free_pages(const attnjit_paged_cache* cache, int* pages) {
  return give(__func__, "pages", pages, [&] { return held("cache", cache).free_pages(); });
}

attnjit_status attnjit_paged_cache_free_requests(const attnjit_paged_cache* cache, int* requests) {
  return give(__func__, "requests", requests, [&] { return held("cache", cache).free_requests(); });
}

attnjit_status attnjit_paged_cache_contains(const attnjit_paged_cache* cache, attnjit_request_id id, int* contains) {
  return give(__func__, "contains", contains, [&] { return held("cache", cache).contains(id); });
}

attnjit_status attnjit_paged_cache_length(const attnjit_paged_cache* cache, attnjit_request_id id, int* tokens) {
  return give(__func__, "tokens", tokens, [&] { return held("cache", cache).length(id); });
}

attnjit_status attnjit_paged_cache_pages(const attnjit_paged_cache* cache, attnjit_request_id id, int* pages, int room,
                                         int* count) {
  return give(__func__, "count", count, [&] {
    const std::span<int> written = array_at("pages", pages, room, INT_MAX);
    const std::vector<int> all = held("cache", cache).pages(id);
    std::copy_n(all.begin(), std::min(all.size(), written.size()), written.begin());
    return count_of(all);
  });
}
