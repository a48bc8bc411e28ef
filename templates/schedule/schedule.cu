// One block turns a batch's lengths into the work lists. Its third part is here: a counting sort that puts long items
// first, within sections of the prefill list whose keys fit the L2 cache together.
#include "ptx/launch.cuh"
#include "schedule/splits.cuh"

constexpr int BUCKETS = THREADS;  // for each list
constexpr int MOST_SECTIONS = 32;

struct Shared {
  RequestRound round;
  Candidate candidates[LISTS][CANDIDATES];
  int buckets[LISTS][BUCKETS];  // first their sizes, then where their next item goes
  int bucket_sums[LISTS][WARPS];
  int split_items[LISTS], split_rows[LISTS];
  int partial_rows, empty_items;
};
static_assert(sizeof(Shared) <= SHARED_BYTES);

// A section is some KV heads of some requests. Sections are counted from the end, so that the last one is full and
// has enough short items to even out the finish.
struct Sections {
  int heads, steps, count, total_steps;

  DEVICE Sections(int longest, int prefill_steps) : heads(1), total_steps(prefill_steps) {
    UNROLL for (int n = 2; n <= min(KV_HEADS, 64); ++n) {
      if (KV_HEADS % n == 0 && longest <= SECTION_STEPS / n) heads = n;
    }
    steps = max(max(1, SECTION_STEPS / heads), ceil_div(total_steps, MOST_SECTIONS));
    count = max(1, ceil_div(total_steps, steps));
  }

  DEVICE int of(const ItemCost& cost) const {
    return max(0, count - 1 - max(0, total_steps - 1 - cost.steps_before) / steps);
  }
};

// An item is placed twice, and must get the same bucket. Floats would not do: each use could round in its own way.
DEVICE int bucket_of(const ItemCost& cost, int splits, const Candidate& choice, const Sections& sections) {
  const int levels = cost.list == DECODE_LIST ? BUCKETS : BUCKETS / sections.count;
  const u32 shorter_by = min(choice.longest - ceil_div(cost.steps, splits), (1 << 30) / BUCKETS);  // lest it overflow
  const int level = shorter_by * levels / choice.longest;
  return (cost.list == DECODE_LIST ? 0 : sections.of(cost) * levels) + level;
}

struct Placement {
  int list, splits, first;
};

DEVICE void write_items(const ScheduleParams& p, Shared& shared, WorkItem item, Placement placement) {
  const auto [list, splits, first] = placement;
  if (CLEARS_EMPTY_ITEMS && splits == 0) return store(p.empty_items + atomicAdd(&shared.empty_items, 1), item);
  item.splits = splits;
  if (splits > 1) {
    item.partial_row = atomicAdd(&shared.partial_rows, KV_HEADS * splits * item.rows);
    atomicMax(&shared.split_rows[list], item.rows);
    store(p.split_items[list] + atomicAdd(&shared.split_items[list], 1), item);
  }
  const int steps = item.steps.end - item.steps.begin;
  const int length = steps / splits, longer = steps % splits;
  ROLLED for (item.split = 0; item.split < splits; ++item.split) {
    item.steps.end = item.steps.begin + length + (item.split < longer);
    store(p.items[list] + first + item.split, item);
    item.steps.begin = item.steps.end;
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    schedule(const __grid_constant__ ScheduleParams p) {
  Shared& shared = shared_memory<Shared>();
  const int thread = threadIdx.x, warp = thread / 32;
  UNROLL for (int list = 0; list < LISTS; ++list) shared.buckets[list][thread] = 0;
  if (thread < LISTS) shared.split_items[thread] = shared.split_rows[thread] = 0;
  if (thread == 0) shared.partial_rows = shared.empty_items = 0;
  wait_for_previous_kernel();

  WorkHeader header{};
  header.live_requests = count_live(p.batch);
  if (p.batch.q_indptr) {
    header.token_begin = load(p.batch.q_indptr);
    header.token_end = load(p.batch.q_indptr + header.live_requests);
  }
  header.count = SURVEYED && p.after_survey ? take_up_survey(p) : list_wholes(p, header.live_requests, shared.round);
  const ItemCount count = header.count;
  if (SURVEYED && !p.after_survey) {
    if (thread == 0) store(p.header, header);
    return;
  }

  const Candidate candidate = weigh_candidate(p, count.wholes, warp / CANDIDATES, warp % CANDIDATES);
  if (thread % 32 == 0) shared.candidates[warp / CANDIDATES][warp % CANDIDATES] = candidate;
  __syncthreads();
  const Candidate prefill = fastest(shared.candidates[PREFILL_LIST]), decode = fastest(shared.candidates[DECODE_LIST]);
  // Listed steps may lie anywhere among the keys.
  const int reach = SURVEYED || INDEXED ? count.prefill_steps : prefill.longest;
  const Sections sections(reach, count.prefill_steps);

  // Takes room in the item's bucket for all of its splits.
  const auto place = [&](int index) {
    const ItemCost cost = load(p.costs + index);
    const Candidate choice = cost.list == DECODE_LIST ? decode : prefill;
    const int splits = choice.rule.splits(cost);
    if (CLEARS_EMPTY_ITEMS && splits == 0) return Placement{};
    int& bucket = shared.buckets[cost.list][bucket_of(cost, splits, choice, sections)];
    return Placement{cost.list, splits, atomicAdd(&bucket, splits)};
  };

  ROLLED for (int i = thread; i < count.wholes; i += THREADS) place(i);
  __syncthreads();
  UNROLL for (int list = 0; list < LISTS; ++list) {
    const Prefix places = block_prefix(shared.buckets[list][thread], shared.bucket_sums[list]);
    shared.buckets[list][thread] = places.before;
    header.lists[list].items = places.total;
  }
  __syncthreads();
  ROLLED for (int i = thread; i < count.wholes; i += THREADS) write_items(p, shared, load(p.wholes + i), place(i));
  __syncthreads();

  if (thread != 0) return;
  UNROLL for (int list = 0; list < LISTS; ++list) {
    header.lists[list].split_items = shared.split_items[list];
    header.lists[list].split_rows = shared.split_rows[list];
  }
  header.lists[PREFILL_LIST].section_heads = sections.heads;
  header.lists[PREFILL_LIST].workers = prefill.workers;
  header.lists[PREFILL_LIST].empty_items = shared.empty_items;
  store(p.header, header);
  __threadfence();  // later kernels read the lists as soon as they start
  let_next_kernel_start();
}
