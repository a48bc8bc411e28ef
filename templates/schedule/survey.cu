// Lists the steps of each whole item. A block takes one list at a time, and each of its threads one stretch of keys.
#include "attention/hooks.cuh"
#include "keys/bits.cuh"
#include "keys/records.cuh"
#include "ptx/launch.cuh"
#include "schedule/block.cuh"
#include "schedule/stretches.cuh"

constexpr bool LOOKS_AT_PAIRS = CUSTOM_MASK || SURVEYED_MASK_MOD;

struct Finding {
  bool shows, hides;  // a key from some query
};

struct Shared {
  Stretch stretches[THREADS];
  Finding findings[THREADS];
  int warp_sums[WARPS];
};
static_assert(sizeof(Shared) <= SHARED_BYTES);

DEVICE u32 lowest_bits(int count) { return __funnelshift_lc(~0u, 0, max(count, 0)); }

// For one query, the heads of one list, and the keys from `first` on, 32 at most.
DEVICE Finding look_at(const SurveyParams& p, const Request& request, int token, int list, int first, int end) {
  const int q_pos = position(p.batch, request, token);
  const KeySpan span = keys_of_query(p.batch, request, token, q_pos);
  const u32 all = lowest_bits(end - first);
  u32 shown = all & held_keys(span, [&](int bound) { return lowest_bits(bound - first); });
  if (CUSTOM_MASK && shown != 0) {
    const int start = first_mask_byte(p.mask.bits, request);
    shown &= start < 0 ? 0 : load_mask_word(p.mask.bits.data + start, request, token, first).joined();
  }
  Finding finding{shown != 0, shown != all};
  if (SURVEYED_MASK_MOD && shown != 0) {
    constexpr int LIST_HEADS = HEADS / SELECT_LISTS;
    const HookCall call{p.mask.hooks, request, token, true};
    const int stand_in = __ffs(shown) - 1;  // for keys that the hook must not be given
    finding.shows = false;
    ROLLED for (int head = 0; head < (MASK_MOD_BY_HEAD ? LIST_HEADS : 1) && !(finding.shows && finding.hides); ++head) {
      _Pragma("unroll 8") for (int i = 0; i < 32; ++i) {
        const int key = first + (shown >> i & 1 ? i : stand_in);
        const bool visible = mask_mod(call, 0, request.index, list * LIST_HEADS + head, q_pos, key);
        finding = {finding.shows || visible, finding.hides || !visible};
      }
    }
  }
  return finding;
}

// The whole block looks at the first `count` stretches. Adjacent lanes take adjacent queries.
DEVICE void look_at_pairs(const SurveyParams& p, Shared& shared, const WorkItem& item, int list, u32 count, u32 words) {
  const u32 tokens = last_token(item) - first_token(item) + 1;
  ROLLED for (u32 cell = threadIdx.x; cell < count * words * tokens; cell += THREADS) {
    const u32 n = cell / tokens / words;
    const Stretch stretch = shared.stretches[n];
    const int first = stretch.begin + 32 * (cell / tokens % words);
    if (first >= stretch.end) continue;
    const Finding finding = look_at(p, item.request, first_token(item) + cell % tokens, list, first, stretch.end);
    if (finding.shows) shared.findings[n].shows = true;
    if (finding.hides) shared.findings[n].hides = true;
  }
}

DEVICE void list_steps(const SurveyParams& p, Shared& shared, int whole, int list) {
  const WorkItem item = load(p.wholes + whole);
  const Sight sight = sight_by_query(p.batch, item.request, first_token(item), last_token(item));
  const Stretches stretches(p, item, list, sight.any, load(&p.costs[whole].list) == DECODE_LIST);
  int* const steps = step_list(p.step_lists, whole, list);

  int records = 0;
  ROLLED for (int first = 0; first < stretches.count; first += THREADS) {
    const int n = first + threadIdx.x;
    const Stretch own = n < stretches.count ? stretches.at(n) : Stretch{};
    Finding finding{holds_any(sight.any, own.begin, own.end - own.begin),
                    own.end - own.begin < stretches.length() || own.begin < sight.all.begin || own.end > sight.all.end};
    if constexpr (LOOKS_AT_PAIRS) {
      shared.stretches[threadIdx.x] = finding.shows ? own : Stretch{};
      shared.findings[threadIdx.x] = {false, finding.hides};
      __syncthreads();
      look_at_pairs(p, shared, item, list, min(stretches.count - first, THREADS), ceil_div(stretches.length(), 32));
      __syncthreads();
      finding = shared.findings[threadIdx.x];
    }
    const Prefix place = block_prefix(finding.shows, shared.warp_sums);
    if (finding.shows) store(steps + 1 + records + place.before, record_of(own.begin, finding.hides));
    records += place.total;
    __syncthreads();
  }

  if (threadIdx.x != 0) return;
  store(steps, records << stretches.shift);
  if (records == 0) store(steps + 1, NO_KEYS);
  store(&p.wholes[whole].steps.list, whole);
  store(&p.wholes[whole].steps.shift, stretches.shift);
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM) survey(const __grid_constant__ SurveyParams p) {
  wait_for_previous_kernel();
  let_next_kernel_start();
  // A request's last items tend to have the most keys, so they go first.
  ROLLED for (int n = load(&p.count->wholes) * SELECT_LISTS - 1 - blockIdx.x; n >= 0; n -= gridDim.x) {
    list_steps(p, shared_memory<Shared>(), n / SELECT_LISTS, n % SELECT_LISTS);
  }
}
