// Two steps of an engine in C99: a prompt, and then its first decode beside another request's prompt.
#include <attnjit/c.h>
#include <math.h>
#include <stdio.h>

#include "machine.h"

enum { HEADS = 4, DIM = 64, PAGE_SIZE = 16, PAGES = 8, REQUESTS = 2, MAX_LEN = 64 };
enum { K = HEADS, V, QKV_HEADS };  // A token has its queries, then one key and one value.

static const char spec[] = "{\"heads\": 4, \"kv_heads\": 1, \"head_dim\": 64, \"page_size\": 16}";

typedef uint16_t bf16;

/// What a model's projection would give for each token.
static bf16 projected[REQUESTS][MAX_LEN][QKV_HEADS][DIM];

static float widen(bf16 x) {
  const union {
    uint32_t bits;
    float value;
  } wide = {(uint32_t)x << 16};
  return wide.value;
}

/// Fills `projected` with numbers of either sign, from 0.5 to 2 in size.
static void project(void) {
  uint32_t state = 1;
  for (size_t i = 0; i < sizeof projected / sizeof(bf16); ++i) {
    state = state * 1664525 + 1013904223;
    ((bf16*)projected)[i] = 0x3f00 | (state >> 16 & 0x80ff);
  }
}

/// Counts the channels of one row of the output that differ from attention as it is defined.
static int count_wrong(const bf16* out, int request, int position, int head) {
  double sum[DIM] = {0};
  double total = 0;
  for (int key = 0; key <= position; ++key) {
    double score = 0;
    for (int i = 0; i < DIM; ++i) {
      score += widen(projected[request][position][head][i]) * widen(projected[request][key][K][i]);
    }
    const double weight = exp(score / sqrt(DIM));
    for (int i = 0; i < DIM; ++i) sum[i] += weight * widen(projected[request][key][V][i]);
    total += weight;
  }
  int wrong = 0;
  for (int i = 0; i < DIM; ++i) wrong += !(fabs(widen(out[i]) - sum[i] / total) < 1e-2);
  return wrong;
}

static attnjit_dispatch* load(const attnjit_planner* planner, attnjit_operation operation) {
  attnjit_plan* plan;
  attnjit_dispatch* dispatch;
  check(attnjit_planner_plan(planner, spec, operation, ATTNJIT_ARCH_DEFAULT, &plan));
  check(attnjit_planner_load(planner, plan, &dispatch));
  attnjit_plan_destroy(plan);
  return dispatch;
}

static attnjit_tensor new_cache(void) {
  return (attnjit_tensor){.data = allocate(sizeof(bf16[PAGES][PAGE_SIZE][DIM])),
                          .dtype = ATTNJIT_DTYPE_BF16,
                          .rank = 4,
                          .shape = {PAGES, PAGE_SIZE, 1, DIM}};
}

static attnjit_tensor new_rows(int heads) {
  return (attnjit_tensor){.data = allocate(heads * sizeof(bf16[MAX_LEN][DIM])),
                          .dtype = ATTNJIT_DTYPE_BF16,
                          .rank = 3,
                          .shape = {MAX_LEN, heads, DIM},
                          .strides = {heads * DIM, DIM, 1},
                          .strided = 1};
}

int main(void) {
  const attnjit_device* device = open_machine();  // Null on a GPU.
  project();

  // Once, at start-up.
  const attnjit_planner_options options = {.struct_size = sizeof options, .device = device};
  attnjit_planner* planner;
  check(attnjit_planner_create(&options, &planner));
  attnjit_dispatch* append = load(planner, ATTNJIT_OPERATION_APPEND);
  attnjit_dispatch* attention = load(planner, ATTNJIT_OPERATION_ATTENTION);

  const attnjit_capacity capacity = {.struct_size = sizeof capacity, .requests = REQUESTS, .query_tokens = MAX_LEN};
  size_t workspace_bytes;
  attnjit_schedule* step;
  check(attnjit_dispatch_workspace_bytes(attention, &capacity, &workspace_bytes));
  check(attnjit_schedule_create(&step));
  void* workspace = allocate(workspace_bytes);

  const attnjit_paged_cache_options limits = {
      .struct_size = sizeof limits, .pages = PAGES, .requests = REQUESTS, .max_len = MAX_LEN, .device = device};
  attnjit_paged_cache* cache;
  attnjit_batch batch = {.struct_size = sizeof batch};
  check(attnjit_paged_cache_create(spec, &limits, &cache));
  check(attnjit_paged_cache_batch(cache, &batch));

  const attnjit_append_args write = {
      .struct_size = sizeof write, .qkv = new_rows(QKV_HEADS), .k_cache = new_cache(), .v_cache = new_cache()};
  attnjit_attention_args layer = {
      .struct_size = sizeof layer, .q = write.qkv, .k = write.k_cache, .v = write.v_cache, .out = new_rows(HEADS)};
  layer.q.shape[1] = HEADS;  // The first heads of `qkv`, where they lie.

  const attnjit_extension steps[REQUESTS][REQUESTS] = {{{0, 40}}, {{0, 1}, {1, 20}}};
  int wrong = 0;
  for (int requests = 1; requests <= REQUESTS; ++requests) {
    const attnjit_extension* parts = steps[requests - 1];
    check(attnjit_paged_cache_admit(cache, requests - 1));
    int first[REQUESTS];
    for (int r = 0, row = 0; r < requests; row += parts[r++].tokens) {
      const size_t token_bytes = sizeof projected[0][0];
      check(attnjit_paged_cache_length(cache, parts[r].id, &first[r]));
      upload((char*)write.qkv.data + row * token_bytes, projected[r][first[r]], parts[r].tokens * token_bytes);
    }

    // Once for each step.
    check(attnjit_paged_cache_extend(cache, parts, requests, NULL));
    check(attnjit_dispatch_schedule(attention, &batch, &capacity, workspace, workspace_bytes, NULL, step));
    // Once for each layer.
    check(attnjit_dispatch_append(append, &batch, &write, NULL));
    check(attnjit_dispatch_run(attention, step, &layer, NULL));

    bf16 out[MAX_LEN][HEADS][DIM];
    download(out, layer.out.data, sizeof out);
    for (int r = 0, row = 0; r < requests; ++r) {
      for (int position = first[r]; position < first[r] + parts[r].tokens; ++position, ++row) {
        for (int head = 0; head < HEADS; ++head) wrong += count_wrong(out[row][head], r, position, head);
      }
    }
  }
  printf("attnjit %s %s: %d wrong values\n", attnjit_version(), device ? "in the emulator" : "on the GPU", wrong);

  attnjit_paged_cache_destroy(cache);
  attnjit_schedule_destroy(step);
  attnjit_dispatch_destroy(attention);
  attnjit_dispatch_destroy(append);
  attnjit_planner_destroy(planner);
  close_machine();
  return wrong != 0;
}
