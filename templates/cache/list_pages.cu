// Writes a step's page ids in CSR form. Each request also has a row that stays where it is, so the host sends only the
// ids that are new.
#include "cache/page_params.cuh"
#include "ptx/memory.cuh"

DEVICE int request_with(const ListParams& p, int entry) {
  int first = 0, end = p.requests;
  while (end - first > 1) {
    const int middle = (first + end) / 2;
    (load(p.indptr + middle) <= entry ? first : end) = middle;
  }
  return first;
}

DEVICE int page_of(const ListParams& p, const ListedRow& row, int index) {
  if (index >= p.sink_pages && index < row.passed_end) return -1;
  int* known = p.known + row.slot * p.max_pages + index;
  if (index < row.known_end) return load(known);
  const int page = load(p.fresh + row.fresh_at + (index - row.known_end));
  store(known, page);
  return page;
}

extern "C" __global__ void __launch_bounds__(THREADS) list_pages(const __grid_constant__ ListParams p) {
  const int first = blockIdx.x * BLOCK_ENTRIES;
  const int count = min(p.entries - first, BLOCK_ENTRIES);
  int request = 0;
  ROLLED for (int i = threadIdx.x; i < count; i += THREADS) {
    const int entry = first + i;
    if (entry >= load(p.indptr + request + 1)) request = request_with(p, entry);
    store(p.indices + entry, page_of(p, load(p.rows + request), entry - load(p.indptr + request)));
  }
}
