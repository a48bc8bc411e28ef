#include "bench/paging.h"

#include <algorithm>
#include <array>
#include <random>

#include "attnjit/paged_cache.h"
#include "bench/device_data.h"
#include "jit/stopwatch.h"

namespace attnjit::bench {
namespace {

/// Medians in microseconds, from the start of a call.
struct CallTimes {
  double returned, done;
};

Spec paged_layer() { return {.heads = 32, .kv_heads = 8, .head_dim = 128, .page_size = 16}; }

/// Each call follows `prepare`, which is not timed, and meets an idle GPU.
CallTimes time_calls(const Session& session, const std::function<void()>& prepare, const std::function<void()>& call) {
  detail::Device& device = *session.planner.device;
  std::vector<double> returned, done;
  for (int round = 0; round < 200; ++round) {
    prepare();
    device.synchronize(nullptr);
    const detail::Stopwatch watch;
    call();
    returned.push_back(watch.seconds() * 1e6);
    device.synchronize(nullptr);
    done.push_back(watch.seconds() * 1e6);
  }
  return {median(returned), median(done)};
}

/// 256 requests of 64k tokens, of which 16 begin a page in each step.
struct LongDecodes {
  static constexpr int requests = 256, tokens = 1 << 16;

  explicit LongDecodes(const Session& session)
      : cache(paged_layer(),
              {.pages = 1 << 21, .requests = requests, .max_len = 2 * tokens, .device = session.planner.device}) {
    for (RequestId id = 0; id < requests; ++id) {
      cache.admit(id);
      cache.extend({{id, tokens + static_cast<int>(id)}});
      step.push_back({id, 1});
    }
  }

  PagedCache cache;
  std::vector<Extension> step;
};

CallTimes time_decode(const Session& session) {
  LongDecodes decodes(session);
  return time_calls(
      session, [] {}, [&] { decodes.cache.extend(decodes.step); });
}

CallTimes time_changing_decode(const Session& session) {
  LongDecodes decodes(session);
  std::mt19937 random;
  const auto change = [&] {
    std::ranges::shuffle(decodes.step, random);
    decodes.cache.free(decodes.step[0].id);
    decodes.cache.admit(decodes.step[0].id, {.of = decodes.step[1].id, .tokens = LongDecodes::tokens});
  };
  return time_calls(session, change, [&] { decodes.cache.extend(decodes.step); });
}

/// A cache for K and V of 32 layers. Nothing depends on their values.
PagedCache model_cache(const Session& session, reference::DeviceMemory& memory, int requests) {
  PagedCacheOptions options{
      .pages = 3 * requests, .requests = requests, .max_len = 48, .device = session.planner.device};
  for (int i = 0; i < 2 * 32; ++i)
    options.storage.push_back(new_tensor(memory, DType::bf16, {options.pages, 16, 8, 128}));
  return {paged_layer(), options};
}

CallTimes time_forks(const Session& session) {
  constexpr int forks = 16;
  reference::DeviceMemory memory(session.planner.device);
  PagedCache cache = model_cache(session, memory, forks + 1);
  cache.admit(0);
  cache.extend({{0, 24}});
  std::vector<Extension> step;
  for (RequestId id = 1; id <= forks; ++id) step.push_back({id, 1});
  const auto leave = [&] {
    for (const Extension& each : step) {
      if (cache.contains(each.id)) cache.free(each.id);
    }
  };
  return time_calls(session, leave, [&] {
    for (const Extension& each : step) cache.admit(each.id, {.of = 0, .tokens = 24});
    cache.extend(step);
  });
}

CallTimes time_accept(const Session& session) {
  constexpr int requests = 64;
  reference::DeviceMemory memory(session.planner.device);
  PagedCache cache = model_cache(session, memory, requests);
  std::vector<Extension> step;
  std::vector<Draft> drafts;
  for (RequestId id = 0; id < requests; ++id) {
    cache.admit(id);
    step.push_back({id, 40});
    drafts.push_back({.id = id, .tokens = 32, .accepted = {0, 2, 7, 15, 26}});
  }
  const auto draft = [&] {
    for (const Extension& each : step) cache.truncate(each.id, 0);
    cache.extend(step);
  };
  return time_calls(session, draft, [&] { cache.accept(drafts); });
}

struct PagingCase {
  std::string_view name;
  CallTimes (*time)(const Session&);

  std::string host_name() const { return std::string(name) + "-host"; }
};

constexpr std::array<PagingCase, 4> paging_cases{{{"overhead-page-step", time_decode},
                                                  {"overhead-page-churn", time_changing_decode},
                                                  {"overhead-page-forks", time_forks},
                                                  {"overhead-page-draft", time_accept}}};

}  // namespace

std::vector<std::string> paging_names() {
  std::vector<std::string> names;
  for (const PagingCase& each : paging_cases) names.insert(names.end(), {std::string(each.name), each.host_name()});
  return names;
}

void measure_paging(const Session& session, const std::vector<std::string>& names) {
  const auto wanted = [&](std::string_view name) { return std::ranges::count(names, name) > 0; };
  for (const PagingCase& each : paging_cases) {
    if (!wanted(each.name) && !wanted(each.host_name())) continue;
    const auto [returned, done] = each.time(session);
    if (wanted(each.name)) session.report({.name = std::string(each.name), .microseconds = done});
    if (wanted(each.host_name())) session.report({.name = each.host_name(), .microseconds = returned});
  }
}

}  // namespace attnjit::bench
