#include "runtime/debug/host_checks.h"

#include <atomic>

#include "runtime/debug/clashes.h"
#include "runtime/tensor_fields.h"
#include "support/fail.h"

namespace attnjit::detail {
namespace {

/// The batch without the tensors that only attention reads, whose shapes other operations have not checked.
Batch places_only(Batch batch) {
  batch.q_positions = batch.key_ranges = {};
  return batch;
}

/// The batch's keys, for the ragged rows that `offsets` describes.
Batch with_offsets(Batch batch, const Tensor& offsets) {
  batch.q_indptr = offsets;
  batch.q_lens = {};
  return places_only(batch);
}

/// A request with no keys stores nothing. That is how a step is padded, and how Q alone is rotated.
void check_tokens_are_counted(const HostRequest& request) {
  if (request.q_len <= request.kv_len || request.kv_len == 0) return;
  refuse("request {}: it has {} new tokens and {} keys; accepted: a length that counts the new tokens", request.index,
         request.q_len, request.kv_len);
}

}  // namespace

void check_token_write(const Program& program, const Batch& batch, const Tensor& per_token, const Tensor& slots,
                       const CacheSizes& cache, Stream stream) {
  check_can_wait(program, stream);
  const int page_size = program.spec.page_size;
  const HostCopy given_slots(*program.device, slots, stream);
  if (!has_any_tensor(batch)) return check_slots(nullptr, given_slots, cache, page_size);

  const Batch places = places_only(batch);
  const HostBatch host(program, places, stream);
  check_queries(host, per_token);
  if (slots) return check_slots(&host, given_slots, cache, page_size);
  for (const HostRequest& request : host.requests()) {
    check_keys(host, request, request.new_keys(), cache);
    check_tokens_are_counted(request);
  }
  check_writers(host, &HostRequest::new_keys);
}

void check_gather(const Program& program, const Batch& batch, const MlaGatherArgs& args, Stream stream) {
  const Batch rows = with_offsets(batch, args.offsets);
  const HostBatch host(program, rows, stream);
  check_queries(host, args.out, "offsets");
  const HostCopy starts(*program.device, args.starts, stream);
  for (const HostRequest& request : host.requests()) {
    const std::int64_t first = starts ? starts[request.index] : 0;
    check_keys(host, request, {first, first + request.q_len}, CacheSizes(args.cache));
  }
}

void check_expand(const Program& program, const Batch& batch, const MlaExpandArgs& args, Stream stream) {
  const Batch keys = with_offsets(batch, args.cached.offsets ? args.cached.offsets : args.fresh.offsets);
  const HostBatch host(program, keys, stream);
  std::vector<std::int64_t> tokens(host.requests().size());
  const auto add_tokens = [&](const MlaTokens& set, std::string_view name) {
    if (!set.offsets) return;
    const Batch rows = with_offsets(batch, set.offsets);
    const HostBatch own(program, rows, stream);
    check_queries(own, set.v, name);
    for (const HostRequest& request : own.requests()) tokens[request.index] += request.q_len;
  };
  add_tokens(args.cached, "cached.offsets");
  add_tokens(args.fresh, "fresh.offsets");

  const auto written = [&](const HostRequest& request) {
    return Interval{0, std::min(tokens[request.index], request.kv_len)};
  };
  for (const HostRequest& request : host.requests()) check_keys(host, request, written(request), {args.k, args.v});
  check_writers(host, written);
}

void check_select(const Program& program, const Batch& batch, const SelectArgs& args, int max_keys, Stream stream) {
  const HostBatch host(program, batch, stream);
  check_queries(host, args.q);
  CacheSizes cache(args.k);
  cache.keys = max_keys;
  for (const HostRequest& request : host.requests()) check_keys(host, request, host.live_keys(request), cache);
}

void check_can_wait(const Program& program, Stream stream) {
  if (program.device->is_capturing(stream)) refuse("check waits for its stream, so a CUDA graph cannot capture it");
}

void run_asked_check(const Program& program, Stream stream, const std::function<void()>& check) {
  if (program.device->is_capturing(stream)) {
    static std::atomic_flag said;
    if (!said.test_and_set())
      say("ATTNJIT_CHECK cannot check the calls in a CUDA graph; turn graphs off to check them");
    return;
  }
  try {
    check();
  } catch (const Error& error) {
    fail(error.code(), "ATTNJIT_CHECK: {}: {}", name(program.operation), error.what());
  }
}

}  // namespace attnjit::detail
