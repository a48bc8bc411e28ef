// One block turns a batch's lengths into the work lists. Its third part is here: a counting sort that puts long items
// first, within sections of the prefill list whose keys fit the L2 cache together.
#include "ptx/launch.cuh"
#include "schedule/splits.cuh"

constexpr int BUCKETS = THREADS;  // for each list
constexpr int MOST_SECTIONS = 32;

struct Shared {
  Cutting cutting;
  ListLoad loads[LISTS][WARPS];
  Candidate candidates[LISTS][CANDIDATES];
  int buckets[LISTS][BUCKETS];  // first their sizes, then where their next item goes
  int bucket_sums[LISTS][WARPS];
  float copy_sums[2][WARPS];
  int split_items[LISTS], split_rows[LISTS];
  int chained[LISTS];  // where the next splits go that follow another in a chain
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
  const u32 shorter_by = min(choice.longest - (splits == 1 ? cost.steps : ceil_div(cost.steps, splits)),
                             (1 << 30) / BUCKETS);  // lest it overflow
  const int level = shorter_by * levels / choice.longest;
  return (cost.list == DECODE_LIST ? 0 : sections.of(cost) * levels) + level;
}

// Reads the costs of a thread's items, each while it works on the one before.
struct CostReader {
  const ItemCost* costs;
  int count;
  ItemCost next{};

  DEVICE CostReader(const ScheduleParams& p, int wholes) : costs(p.costs), count(wholes) {
    take(threadIdx.x - THREADS);
  }

  DEVICE ItemCost take(int index) {
    const ItemCost own = next;
    if (index + THREADS < count) next = load(costs + index + THREADS);
    return own;
  }
};

struct Placement {
  int list, splits, first;
  bool partial, chained;
};

// A warp's copy of 32 adjacent items.
class ItemBundle {
 public:
  DEVICE ItemBundle(const WorkItem* from, int count) {
    UNROLL for (int i = 0; i < ITEM_PIECES; ++i) {
      pieces[i] = load(reinterpret_cast<const ItemPiece*>(from) + min(number(i), min(count, 32) * ITEM_PIECES - 1));
    }
  }

  // Each lane says where its item goes, unless that is negative.
  DEVICE void write(WorkItem* to, int own_place) const {
    UNROLL for (int i = 0; i < ITEM_PIECES; ++i) {
      const int place = __shfl_sync(ALL_LANES, own_place, number(i) / ITEM_PIECES);
      if (place >= 0) store(reinterpret_cast<ItemPiece*>(to + place) + number(i) % ITEM_PIECES, pieces[i]);
    }
  }

 private:
  DEVICE static int number(int i) { return 32 * i + threadIdx.x % 32; }
  ItemPiece pieces[ITEM_PIECES];
};

// Tells `combine` where the partial results are. It finds those of a shared item through its members.
DEVICE void note_partials(const ScheduleParams& p, Shared& shared, int index, int list, WorkItem& item) {
  item.partial_row = atomicAdd(&shared.partial_rows, KV_HEADS * item.splits * item.rows);
  if (SHARES_KEYS && item.link == SHARED_ITEM) return store(p.wholes + index, item);
  atomicMax(&shared.split_rows[list], item.rows);
  store(p.split_items[list] + atomicAdd(&shared.split_items[list], 1), item);
}

DEVICE void write_splits(const ScheduleParams& p, Shared& shared, int index, const Placement& placement) {
  const auto [list, splits, first, partial, chained] = placement;
  WorkItem item = load(p.wholes + index);
  if (CLEARS_EMPTY_ITEMS && splits == 0) return store(p.empty_items + atomicAdd(&shared.empty_items, 1), item);
  item.splits = BATCH_INVARIANT && chained ? 1 : splits;
  note_partials(p, shared, index, list, item);
  item.splits = splits;
  const int second = BATCH_INVARIANT && chained ? atomicAdd(&shared.chained[list], splits - 1) : first + 1;
  const int steps = item.steps.end - item.steps.begin;
  const int length = steps / splits, longer = steps % splits;
  ROLLED for (item.split = 0; item.split < splits; ++item.split) {
    item.steps.end = item.steps.begin + length + (item.split < longer);
    if (BATCH_INVARIANT && chained) item.link = item.split + 1 < splits ? second + item.split : CHAIN_END;
    store(p.items[list] + (item.split == 0 ? first : second + item.split - 1), item);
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
  bool copied = false;
  if constexpr (COPIES) copied = copy_pays(p, header.live_requests, shared.copy_sums);
  header.count =
      SURVEYED && p.after_survey ? take_up_survey(p) : list_wholes(p, header.live_requests, shared.cutting, copied);
  const ItemCount count = header.count;
  if (SURVEYED && !p.after_survey) {
    if (thread == 0) store(p.header, header);
    return;
  }

  ListLoad loads[LISTS] = {};
  measure_loads(p, count.wholes, loads, shared.loads);
  const Candidate candidate = weigh_candidate(p, count, loads, warp / CANDIDATES, warp % CANDIDATES);
  if (thread % 32 == 0) shared.candidates[warp / CANDIDATES][warp % CANDIDATES] = candidate;
  __syncthreads();
  const Candidate prefill = fastest(shared.candidates[PREFILL_LIST]), decode = fastest(shared.candidates[DECODE_LIST]);
  // Listed steps may lie anywhere among the keys.
  const int reach = SURVEYED || INDEXED ? count.prefill_steps : prefill.longest;
  const Sections sections(reach, count.prefill_steps);

  // Takes room in the item's bucket for all of its splits.
  const auto place = [&](const ItemCost& cost) {
    const Candidate choice = cost.list == DECODE_LIST ? decode : prefill;
    const int splits = choice.rule.splits(cost);
    if (CLEARS_EMPTY_ITEMS && splits == 0) return Placement{};
    const int apart = choice.rule.apart(splits);
    int& bucket = shared.buckets[cost.list][bucket_of(cost, apart, choice, sections)];
    return Placement{cost.list, splits, atomicAdd(&bucket, apart), is_partial(cost, splits), apart < splits};
  };

  CostReader first_pass(p, count.wholes), second_pass = first_pass;
  ROLLED for (int i = thread; i < count.wholes; i += THREADS) place(first_pass.take(i));
  __syncthreads();
  UNROLL for (int list = 0; list < LISTS; ++list) {
    const Prefix places = block_prefix(shared.buckets[list][thread], shared.bucket_sums[list]);
    shared.buckets[list][thread] = places.before;
    header.lists[list].items = places.total;
    if (BATCH_INVARIANT && thread == 0) shared.chained[list] = places.total;
  }
  __syncthreads();
  ROLLED for (int first = 32 * warp; first < count.wholes; first += THREADS) {
    const ItemBundle bundle(p.wholes + first, count.wholes - first);
    const int index = first + thread % 32;
    const Placement placement = index < count.wholes ? place(second_pass.take(index)) : Placement{};
    const bool as_it_is = placement.splits == 1 && !placement.partial;
    ROLLED for (int list = 0; list < LISTS; ++list) {
      const bool goes_here = as_it_is && placement.list == list;
      if (__any_sync(ALL_LANES, goes_here)) bundle.write(p.items[list], goes_here ? placement.first : -1);
    }
    if (index < count.wholes && !as_it_is) write_splits(p, shared, index, placement);
  }
  __syncthreads();

  if (thread != 0) return;
  UNROLL for (int list = 0; list < LISTS; ++list) {
    header.lists[list].split_items = shared.split_items[list];
    header.lists[list].split_rows = shared.split_rows[list];
  }
  header.lists[PREFILL_LIST].section_heads = sections.heads;
  header.lists[PREFILL_LIST].workers = prefill.workers;
  header.lists[PREFILL_LIST].empty_items = shared.empty_items;
  if constexpr (COPIES) {
    header.copied_tiles.items = count.copied_tiles;
    header.copied_list = header.lists[PREFILL_LIST];
    if (copied) header.lists[PREFILL_LIST].items = 0;
    if (!copied) header.copied_list.items = 0;
  }
  store(p.header, header);
  __threadfence();  // later kernels read the lists as soon as they start
  let_next_kernel_start();
}
