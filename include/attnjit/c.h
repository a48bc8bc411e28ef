// attnjit's C interface. docs/c.md has the rules, of which these are the main ones:
//
// - `attnjit_x_y` is `attnjit::X::y`, and a field means what the C++ field of its name means.
// - A call that fails says why in `attnjit_last_error`, and sets its outputs to zero or null.
// - Start a struct as zeros, which are its defaults, and set `struct_size` to its `sizeof`. `reserved` stays 0.
// - Only a stream, an empty array and the argument of a `destroy` function may be null.
// - A `char**` output is yours, for `attnjit_string_destroy`. A `const char*` lives as long as its handle.
#ifndef ATTNJIT_C_H
#define ATTNJIT_C_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

// ---- Errors and text ----

typedef enum attnjit_status {
  ATTNJIT_OK = 0,
  ATTNJIT_ERROR_INTERNAL = 1,          ///< A fault in attnjit, or an exception from a callback.
  ATTNJIT_ERROR_OUT_OF_MEMORY = 2,     ///< Of the host.
  ATTNJIT_ERROR_INVALID_SPEC = 3,      ///< A spec or model config is malformed, out of range or contradictory.
  ATTNJIT_ERROR_INVALID_ARGUMENT = 4,  ///< A pointer, struct, tensor, option or input file does not fit the call.
  ATTNJIT_ERROR_UNSUPPORTED = 5,       ///< The request is well formed, but attnjit has no kernel for it.
  ATTNJIT_ERROR_NO_COMPILER = 6,       ///< A kernel must be compiled, and NVRTC is missing or switched off.
  ATTNJIT_ERROR_NO_DEVICE = 7,         ///< There is no driver, no GPU, or no CUDA context.
  ATTNJIT_ERROR_COMPILE_FAILED = 8,    ///< The compiler rejected a kernel. The message carries its log.
  ATTNJIT_ERROR_DEVICE_FAILED = 9,     ///< A driver call or a kernel failed.
  ATTNJIT_ERROR_IO_FAILED = 10,        ///< A file could not be written.
  ATTNJIT_ERROR_OUT_OF_PAGES = 11      ///< A paged cache has too few free pages or request slots.
} attnjit_status;

/// The message of this thread's latest failure, or "" if it has had none. It lives until the next one.
const char* attnjit_last_error(void);

/// The library's version, such as "0.2.0".
const char* attnjit_version(void);

void attnjit_string_destroy(char* string);

// ---- Tensors ----

typedef enum attnjit_dtype {
  ATTNJIT_DTYPE_DEFAULT = 0,  ///< Only for options. A tensor must name its type.
  ATTNJIT_DTYPE_F16 = 1,
  ATTNJIT_DTYPE_BF16 = 2,
  ATTNJIT_DTYPE_F32 = 3,
  ATTNJIT_DTYPE_FP8_E4M3 = 4,
  ATTNJIT_DTYPE_FP8_E5M2 = 5,
  ATTNJIT_DTYPE_INT8 = 6,
  ATTNJIT_DTYPE_NVFP4 = 7,  ///< A cache format. Its tensors are uint8 codes with fp8_e4m3 block scales.
  ATTNJIT_DTYPE_UINT8 = 8,
  ATTNJIT_DTYPE_INT32 = 9,
  ATTNJIT_DTYPE_INT64 = 10
} attnjit_dtype;

#define ATTNJIT_MAX_RANK 6

/// A view of device memory that the caller owns. All zeros means "not given".
typedef struct attnjit_tensor {
  void* data;
  attnjit_dtype dtype;
  int rank;
  int64_t shape[ATTNJIT_MAX_RANK];
  int64_t strides[ATTNJIT_MAX_RANK];  ///< In elements, with `strided`.
  int strided;                        ///< If 0, the tensor is dense and row-major, and `strides` must be zeros.
  int reserved;
} attnjit_tensor;

/// A `CUstream` or `cudaStream_t`. Null is the default stream.
typedef void* attnjit_stream;

// ---- Specs, which are JSON text ----

/// Checks a spec, and gives it with its defaults filled in.
attnjit_status attnjit_spec_resolved(const char* spec, char** resolved);
/// The spec whose operation `append` writes the cache of this one's `indexer`.
attnjit_status attnjit_spec_index_cache(const char* spec, char** cache_spec);

// ---- Plans ----

typedef enum attnjit_arch {
  ATTNJIT_ARCH_DEFAULT = 0,
  ATTNJIT_ARCH_SM_80 = 1,
  ATTNJIT_ARCH_SM_86 = 2,
  ATTNJIT_ARCH_SM_89 = 3,
  ATTNJIT_ARCH_SM_90A = 4,
  ATTNJIT_ARCH_SM_100 = 5,
  ATTNJIT_ARCH_SM_120 = 6,
  ATTNJIT_ARCH_SM_87 = 7,
  ATTNJIT_ARCH_SM_110 = 8
} attnjit_arch;

typedef enum attnjit_operation {
  ATTNJIT_OPERATION_ATTENTION = 0,
  ATTNJIT_OPERATION_MERGE = 1,
  ATTNJIT_OPERATION_APPEND = 2,
  ATTNJIT_OPERATION_MLA_APPEND = 3,
  ATTNJIT_OPERATION_MLA_GATHER = 4,
  ATTNJIT_OPERATION_MLA_EXPAND = 5,
  ATTNJIT_OPERATION_CHECK = 6,
  ATTNJIT_OPERATION_SELECT = 7
} attnjit_operation;

/// The kernels for one spec, operation and target.
typedef struct attnjit_plan attnjit_plan;

typedef struct attnjit_kernel {
  size_t struct_size;
  const char* name;
  const char* purpose;
  const char* source;  ///< Self-contained CUDA C++: exactly what is compiled.
  int threads;
  int shared_bytes;
  int choice_count;
  int reserved;
} attnjit_kernel;

/// A decision of the planner. It stands in the kernel's source as a named constant.
typedef struct attnjit_choice {
  size_t struct_size;
  const char* name;
  const char* value;
  const char* reason;
} attnjit_choice;

void attnjit_plan_destroy(attnjit_plan* plan);
attnjit_status attnjit_plan_spec(const attnjit_plan* plan, char** spec);
attnjit_status attnjit_plan_operation(const attnjit_plan* plan, attnjit_operation* operation);
attnjit_status attnjit_plan_arch(const attnjit_plan* plan, attnjit_arch* arch);
attnjit_status attnjit_plan_explain(const attnjit_plan* plan, char** text);
attnjit_status attnjit_plan_kernel_count(const attnjit_plan* plan, int* count);
attnjit_status attnjit_plan_kernel(const attnjit_plan* plan, int index, attnjit_kernel* kernel);
attnjit_status attnjit_plan_choice(const attnjit_plan* plan, int kernel_index, int index, attnjit_choice* choice);

// ---- Models ----

/// The attention layers of a Hugging Face model.
typedef struct attnjit_model attnjit_model;

/// What the engine decides, and a model's config does not.
typedef struct attnjit_deployment {
  size_t struct_size;
  int page_size;  ///< 0 is contiguous KV.
  attnjit_dtype dtype;
  attnjit_dtype kv_dtype;
  int tensor_parallel;
  int max_positions;
  int reserved;
} attnjit_deployment;

#define ATTNJIT_ALL_LAYERS (-1)

/// Reads a config.json, or the one in a folder.
attnjit_status attnjit_model_open(const char* path, const attnjit_deployment* deployment, attnjit_model** model);
attnjit_status attnjit_model_from_json(const char* config, const attnjit_deployment* deployment, attnjit_model** model);
void attnjit_model_destroy(attnjit_model* model);
attnjit_status attnjit_model_type(const attnjit_model* model, const char** type);
attnjit_status attnjit_model_layers(const attnjit_model* model, int* layers);
attnjit_status attnjit_model_has_attention(const attnjit_model* model, int layer, int* has_attention);
/// Whether this is an MLA model, whose layers also have an absorbed form.
attnjit_status attnjit_model_latent(const attnjit_model* model, int* latent);
attnjit_status attnjit_model_layer(const attnjit_model* model, int layer, char** spec);
attnjit_status attnjit_model_absorbed(const attnjit_model* model, int layer, char** spec);
/// The parts are each distinct spec with every operation that it can need, for one layer or `ATTNJIT_ALL_LAYERS`.
attnjit_status attnjit_model_part_count(const attnjit_model* model, int layer, int* count);
attnjit_status attnjit_model_part(const attnjit_model* model, int layer, int index, char** spec,
                                  attnjit_operation* operation);
/// The notes are steps of the model's attention that no spec holds, so that the engine must do them itself.
attnjit_status attnjit_model_note_count(const attnjit_model* model, int* count);
attnjit_status attnjit_model_note(const attnjit_model* model, int index, const char** note);

// ---- Bundles ----

/// Compiled kernels for machines with no compiler. They are code: trust a bundle as you trust a shared library.
typedef struct attnjit_bundle attnjit_bundle;

attnjit_status attnjit_bundle_open(const char* path, attnjit_bundle** bundle);
/// The bytes are copied.
attnjit_status attnjit_bundle_from_bytes(const void* data, size_t bytes, attnjit_bundle** bundle);
void attnjit_bundle_destroy(attnjit_bundle* bundle);
/// The bytes live as long as the handle.
attnjit_status attnjit_bundle_bytes(const attnjit_bundle* bundle, const void** data, size_t* bytes);
attnjit_status attnjit_bundle_save(const attnjit_bundle* bundle, const char* path);
/// Whether this version of attnjit can launch its kernels.
attnjit_status attnjit_bundle_current(const attnjit_bundle* bundle, int* current);
attnjit_status attnjit_bundle_explain(const attnjit_bundle* bundle, char** text);
/// The items are what it has kernels for.
attnjit_status attnjit_bundle_item_count(const attnjit_bundle* bundle, int* count);
attnjit_status attnjit_bundle_item(const attnjit_bundle* bundle, int index, char** spec, attnjit_operation* operation,
                                   attnjit_arch* arch);

// ---- The planner ----

/// Turns specs into plans, and plans into loaded kernels.
typedef struct attnjit_planner attnjit_planner;
/// Loaded kernels, which belong to the GPU that was current at `attnjit_planner_load`.
typedef struct attnjit_dispatch attnjit_dispatch;
/// The kernels that `attnjit_planner_compile` made.
typedef struct attnjit_compilation attnjit_compilation;
/// Somewhere to run other than the current CUDA context. <attnjit/c_emulator.h> gives one.
typedef struct attnjit_device attnjit_device;

typedef enum attnjit_event_kind {
  ATTNJIT_EVENT_BUNDLE_HIT = 0,
  ATTNJIT_EVENT_CACHE_HIT = 1,
  ATTNJIT_EVENT_CACHE_MISS = 2,
  ATTNJIT_EVENT_COMPILED = 3,
  ATTNJIT_EVENT_LOADED = 4,
  ATTNJIT_EVENT_WARNING = 5
} attnjit_event_kind;

/// It and its text live until the callback returns.
typedef struct attnjit_event {
  size_t struct_size;
  const char* kernel;
  const char* message;  ///< The whole event as one line, for a log.
  double seconds;
  attnjit_event_kind kind;
  int reserved;
} attnjit_event;

/// It is called from any thread, but from one at a time for each planner.
typedef void (*attnjit_log_callback)(const attnjit_event* event, void* context);

typedef enum attnjit_switch {
  ATTNJIT_SWITCH_DEFAULT = 0,
  ATTNJIT_SWITCH_ON = 1,
  ATTNJIT_SWITCH_OFF = 2
} attnjit_switch;

typedef struct attnjit_planner_options {
  size_t struct_size;
  attnjit_arch arch;
  int no_compile;         ///< A kernel that is in no bundle and not in the cache is then an error.
  const char* cache_dir;  ///< Null is the default, and "" turns the cache off.
  uint64_t cache_bytes;
  attnjit_bundle* const* bundles;  ///< Searched in order, before the cache.
  int bundle_count;
  int reserved;
  const char* nvrtc;
  const char* source_dir;
  attnjit_log_callback log;
  void* log_context;
  const attnjit_device* device;
  int compile_threads;
  attnjit_switch dependent_launch;
} attnjit_planner_options;

/// The figures are for each thread.
typedef struct attnjit_compiled_kernel {
  size_t struct_size;
  const char* name;
  const void* cubin;
  size_t cubin_bytes;
  const char* log;
  int registers;
  int spill_bytes;
  int stack_bytes;
  int from_cache;
} attnjit_compiled_kernel;

attnjit_status attnjit_planner_create(const attnjit_planner_options* options, attnjit_planner** planner);
void attnjit_planner_destroy(attnjit_planner* planner);
/// Needs no GPU, driver or compiler.
attnjit_status attnjit_planner_plan(const attnjit_planner* planner, const char* spec, attnjit_operation operation,
                                    attnjit_arch arch, attnjit_plan** plan);
/// Finds the plan's kernels in a bundle or the cache, or compiles them, then loads them.
attnjit_status attnjit_planner_load(const attnjit_planner* planner, const attnjit_plan* plan,
                                    attnjit_dispatch** dispatch);
/// Compiles for each plan's own target into the cache. Needs no GPU or driver.
attnjit_status attnjit_planner_compile(const attnjit_planner* planner, attnjit_plan* const* plans, int plan_count,
                                       attnjit_compilation** compilation);
/// Compiles in the same way into a bundle.
attnjit_status attnjit_planner_bundle(const attnjit_planner* planner, attnjit_plan* const* plans, int plan_count,
                                      int line_info, attnjit_bundle** bundle);

void attnjit_compilation_destroy(attnjit_compilation* compilation);
attnjit_status attnjit_compilation_kernel_count(const attnjit_compilation* compilation, int* count);
attnjit_status attnjit_compilation_kernel(const attnjit_compilation* compilation, int index,
                                          attnjit_compiled_kernel* kernel);

void attnjit_dispatch_destroy(attnjit_dispatch* dispatch);
attnjit_status attnjit_dispatch_spec(const attnjit_dispatch* dispatch, char** spec);
attnjit_status attnjit_dispatch_operation(const attnjit_dispatch* dispatch, attnjit_operation* operation);

// ---- Attention. <attnjit/attention.h> gives the shapes. ----

/// The largest batch that a workspace and a captured graph must serve.
typedef struct attnjit_capacity {
  size_t struct_size;
  int requests;
  int query_tokens;
  int max_q_len;  ///< This and the rest are optional.
  int max_sms;
  int splits;
  int prefill_keys;
} attnjit_capacity;

/// Where each request's queries and keys are. Give one query form and one key form.
typedef struct attnjit_batch {
  size_t struct_size;
  attnjit_tensor q_indptr;
  attnjit_tensor q_lens;
  attnjit_tensor page_table;
  attnjit_tensor kv_lens;
  attnjit_tensor page_indptr;
  attnjit_tensor page_indices;
  attnjit_tensor last_page_len;
  attnjit_tensor v_page_table;
  attnjit_tensor kv_indptr;
  attnjit_tensor cache_rows;
  attnjit_tensor live_requests;
  attnjit_tensor q_positions;
  attnjit_tensor key_ranges;
} attnjit_batch;

typedef struct attnjit_named_tensor {
  const char* name;
  attnjit_tensor tensor;
} attnjit_named_tensor;

typedef struct attnjit_named_scalar {
  const char* name;
  double value;
} attnjit_named_scalar;

/// One layer's tensors.
typedef struct attnjit_attention_args {
  size_t struct_size;
  attnjit_tensor q;
  attnjit_tensor k;
  attnjit_tensor v;
  attnjit_tensor out;
  attnjit_tensor lse;
  attnjit_tensor q_rope;
  attnjit_tensor sinks;
  attnjit_tensor alibi_slopes;
  attnjit_tensor q_scale;
  attnjit_tensor k_scale;
  attnjit_tensor v_scale;
  attnjit_tensor k_block_scales;
  attnjit_tensor v_block_scales;
  attnjit_tensor k_tail;
  attnjit_tensor mask_bits;
  attnjit_tensor mask_indptr;
  attnjit_tensor bias;
  attnjit_tensor selected;
  attnjit_tensor selected_lens;
  const attnjit_named_tensor* tensors;
  const attnjit_named_scalar* scalars;
  int tensor_count;
  int scalar_count;
  int no_zero_padding;  ///< Leaves rows that belong to no request as they are.
  int reserved;
} attnjit_attention_args;

/// The part of `attnjit_attention_args` that hides keys.
typedef struct attnjit_mask_args {
  size_t struct_size;
  attnjit_tensor mask_bits;
  attnjit_tensor mask_indptr;
  attnjit_tensor selected;
  attnjit_tensor selected_lens;
  const attnjit_named_tensor* tensors;
  const attnjit_named_scalar* scalars;
  int tensor_count;
  int scalar_count;
} attnjit_mask_args;

/// Holds one step's work list. Create it once, and have every step fill it again. A call that fails leaves it empty.
typedef struct attnjit_schedule attnjit_schedule;

attnjit_status attnjit_schedule_create(attnjit_schedule** step);
void attnjit_schedule_destroy(attnjit_schedule* step);

attnjit_status attnjit_dispatch_workspace_bytes(const attnjit_dispatch* dispatch, const attnjit_capacity* capacity,
                                                size_t* bytes);
/// Once per step: queues the kernel that turns the batch's lengths into a work list, and fills `step`. The batch's
/// tensors and the workspace, which is aligned to 256 bytes, must stay as they are until the last run has finished.
attnjit_status attnjit_dispatch_schedule(const attnjit_dispatch* dispatch, const attnjit_batch* batch,
                                         const attnjit_capacity* capacity, void* workspace, size_t workspace_bytes,
                                         attnjit_stream stream, attnjit_schedule* step);
/// For layers that share a mask: finds the tiles that it leaves, and fills `surveyed`, which may be `step`.
attnjit_status attnjit_dispatch_survey(const attnjit_dispatch* dispatch, const attnjit_schedule* step,
                                       const attnjit_mask_args* mask, attnjit_stream stream,
                                       attnjit_schedule* surveyed);
/// Fills `step` as one of the two calls above did for these same arguments. Launches nothing.
attnjit_status attnjit_dispatch_resume(const attnjit_dispatch* dispatch, const attnjit_batch* batch,
                                       const attnjit_capacity* capacity, void* workspace, size_t workspace_bytes,
                                       int surveyed, attnjit_schedule* step);
/// Once per layer. Runs that share a workspace must be ordered on one stream.
attnjit_status attnjit_dispatch_run(const attnjit_dispatch* dispatch, const attnjit_schedule* step,
                                    const attnjit_attention_args* args, attnjit_stream stream);
/// For debugging, with a plan for `ATTNJIT_OPERATION_CHECK`: fails if the batch would take a run outside these
/// tensors. It allocates, and waits for the stream.
attnjit_status attnjit_dispatch_check(const attnjit_dispatch* dispatch, const attnjit_batch* batch,
                                      const attnjit_attention_args* args, attnjit_stream stream);

// ---- Cache writes. <attnjit/append.h> and <attnjit/mla.h> give the shapes. ----

typedef struct attnjit_append_args {
  size_t struct_size;
  attnjit_tensor qkv;
  attnjit_tensor q;
  attnjit_tensor k;
  attnjit_tensor v;
  attnjit_tensor k_cache;
  attnjit_tensor v_cache;
  attnjit_tensor q_out;
  attnjit_tensor k_out;
  attnjit_tensor slots;
  attnjit_tensor positions;
  attnjit_tensor rope_table;
  attnjit_tensor q_bias;
  attnjit_tensor k_bias;
  attnjit_tensor v_bias;
  attnjit_tensor q_norm;
  attnjit_tensor k_norm;
  attnjit_tensor q_scale;
  attnjit_tensor k_scale;
  attnjit_tensor v_scale;
  attnjit_tensor k_block_scales;
  attnjit_tensor v_block_scales;
  attnjit_tensor k_tail;
  attnjit_tensor rope_cos;
  attnjit_tensor rope_sin;
} attnjit_append_args;

typedef struct attnjit_mla_append_args {
  size_t struct_size;
  attnjit_tensor latent;
  attnjit_tensor k_rope;
  attnjit_tensor cache;
  attnjit_tensor q_rope;
  attnjit_tensor q;
  attnjit_tensor q_out;
  attnjit_tensor k_rope_out;
  attnjit_tensor slots;
  attnjit_tensor positions;
  attnjit_tensor rope_table;
  attnjit_tensor q_scale;
  attnjit_tensor k_scale;
  attnjit_tensor k_block_scales;
  attnjit_tensor k_tail;
  attnjit_tensor rope_cos;
  attnjit_tensor rope_sin;
} attnjit_mla_append_args;

typedef struct attnjit_mla_gather_args {
  size_t struct_size;
  attnjit_tensor cache;
  attnjit_tensor out;
  attnjit_tensor offsets;
  attnjit_tensor starts;
  attnjit_tensor k_scale;
  attnjit_tensor k_block_scales;
  attnjit_tensor k_tail;
} attnjit_mla_gather_args;

typedef struct attnjit_mla_tokens {
  attnjit_tensor k_nope;
  attnjit_tensor k_rope;
  attnjit_tensor v;
  attnjit_tensor offsets;
} attnjit_mla_tokens;

typedef struct attnjit_mla_expand_args {
  size_t struct_size;
  attnjit_mla_tokens cached;
  attnjit_mla_tokens fresh;
  attnjit_tensor k;
  attnjit_tensor v;
} attnjit_mla_expand_args;

// From here on, each call on a dispatch needs a plan for the operation of its name.

/// Takes the batch that attention takes: its queries are the new tokens, which its key lengths already count.
attnjit_status attnjit_dispatch_append(const attnjit_dispatch* dispatch, const attnjit_batch* batch,
                                       const attnjit_append_args* args, attnjit_stream stream);
attnjit_status attnjit_dispatch_mla_append(const attnjit_dispatch* dispatch, const attnjit_batch* batch,
                                           const attnjit_mla_append_args* args, attnjit_stream stream);
attnjit_status attnjit_dispatch_mla_gather(const attnjit_dispatch* dispatch, const attnjit_batch* batch,
                                           const attnjit_mla_gather_args* args, attnjit_stream stream);
attnjit_status attnjit_dispatch_mla_expand(const attnjit_dispatch* dispatch, const attnjit_batch* batch,
                                           const attnjit_mla_expand_args* args, attnjit_stream stream);

/// For debugging, on the dispatch that would write: they fail if a token would miss the cache or overwrite another, or
/// if two requests would write one page. They write nothing, and wait for the stream.
attnjit_status attnjit_dispatch_check_append(const attnjit_dispatch* dispatch, const attnjit_batch* batch,
                                             const attnjit_append_args* args, attnjit_stream stream);
attnjit_status attnjit_dispatch_check_mla_append(const attnjit_dispatch* dispatch, const attnjit_batch* batch,
                                                 const attnjit_mla_append_args* args, attnjit_stream stream);

// ---- The indexer. <attnjit/indexer.h> gives the shapes. ----

typedef struct attnjit_select_args {
  size_t struct_size;
  attnjit_tensor q;
  attnjit_tensor weights;
  attnjit_tensor k;
  attnjit_tensor k_block_scales;
  attnjit_tensor selected;
  attnjit_tensor selected_lens;
  attnjit_tensor workspace;
} attnjit_select_args;

attnjit_status attnjit_dispatch_select(const attnjit_dispatch* dispatch, const attnjit_batch* batch,
                                       const attnjit_select_args* args, attnjit_stream stream);
/// `max_keys` is what a row of the page table has room for.
attnjit_status attnjit_dispatch_select_workspace_bytes(const attnjit_dispatch* dispatch, int query_tokens, int max_keys,
                                                       size_t* bytes);

// ---- Merge. <attnjit/merge.h> gives the shapes. ----

#define ATTNJIT_MAX_PARTS 16

/// What attention wrote for one set of keys.
typedef struct attnjit_partial {
  attnjit_tensor out;
  attnjit_tensor lse;
} attnjit_partial;

typedef struct attnjit_merge_args {
  size_t struct_size;
  const attnjit_partial* parts;
  int part_count;
  int reserved;
  attnjit_tensor out;
  attnjit_tensor lse;
} attnjit_merge_args;

attnjit_status attnjit_dispatch_merge(const attnjit_dispatch* dispatch, const attnjit_merge_args* args,
                                      attnjit_stream stream);

// ---- The page allocator ----

/// Hands out page ids and keeps the device tables. The caller owns K and V. A call that is refused changes nothing.
/// Use it from one thread at a time, and queue the steps on one stream.
typedef struct attnjit_paged_cache attnjit_paged_cache;

typedef int64_t attnjit_request_id;

typedef struct attnjit_paged_cache_options {
  size_t struct_size;
  int pages;     ///< In each layer's cache.
  int requests;  ///< The most that are admitted at once.
  int max_len;   ///< The most tokens that one request may reach.
  int padded;    ///< The batch has `q_lens` instead of `q_indptr`.
  /// Every layer's K, V and block scales. Only copy on write and `attnjit_paged_cache_accept` need them.
  const attnjit_tensor* storage;
  int storage_count;
  int reserved;
  const attnjit_device* device;
  int rollback_tokens;
  int token_dim;
} attnjit_paged_cache_options;

/// One request's part in a step.
typedef struct attnjit_extension {
  attnjit_request_id id;
  int tokens;
} attnjit_extension;

/// The draft that a request ends in, and which of its tokens stay.
typedef struct attnjit_draft {
  attnjit_request_id id;
  int tokens;  ///< The request's last so many tokens are the draft.
  int accepted_count;
  const int* accepted;  ///< Rising indices into the draft.
} attnjit_draft;

/// The spec gives the page size, the window and the sink tokens.
attnjit_status attnjit_paged_cache_create(const char* spec, const attnjit_paged_cache_options* options,
                                          attnjit_paged_cache** cache);
void attnjit_paged_cache_destroy(attnjit_paged_cache* cache);
/// For every layer's append and schedule. Its addresses and shapes never change, so ask for it once.
attnjit_status attnjit_paged_cache_batch(const attnjit_paged_cache* cache, attnjit_batch* batch);

/// Adds a request with no tokens.
attnjit_status attnjit_paged_cache_admit(attnjit_paged_cache* cache, attnjit_request_id id);
/// Adds a request that shares the first `tokens` of the request or kept prefix `of`.
attnjit_status attnjit_paged_cache_admit_with_prefix(attnjit_paged_cache* cache, attnjit_request_id id,
                                                     attnjit_request_id of, int tokens);
/// Holds the first `tokens` of `of` under a new id, which takes no request slot, until that id is freed.
attnjit_status attnjit_paged_cache_keep_prefix(attnjit_paged_cache* cache, attnjit_request_id id, attnjit_request_id of,
                                               int tokens);
/// Keeps the first `tokens` of a request.
attnjit_status attnjit_paged_cache_truncate(attnjit_paged_cache* cache, attnjit_request_id id, int tokens);
/// Moves each draft's accepted tokens together, and drops the others. Call it outside graph capture.
attnjit_status attnjit_paged_cache_accept(attnjit_paged_cache* cache, const attnjit_draft* drafts, int draft_count,
                                          attnjit_stream stream);
/// Removes a request or a kept prefix.
attnjit_status attnjit_paged_cache_free(attnjit_paged_cache* cache, attnjit_request_id id);

/// Starts a step: gives each request room for its new tokens, and queues the update of the batch, which then lists
/// these requests in this order. Call it outside graph capture.
attnjit_status attnjit_paged_cache_extend(attnjit_paged_cache* cache, const attnjit_extension* step, int step_count,
                                          attnjit_stream stream);
attnjit_status attnjit_paged_cache_pages_needed(const attnjit_paged_cache* cache, const attnjit_extension* step,
                                                int step_count, int* pages);
attnjit_status attnjit_paged_cache_fits(const attnjit_paged_cache* cache, const attnjit_extension* step, int step_count,
                                        int* fits);

attnjit_status attnjit_paged_cache_free_pages(const attnjit_paged_cache* cache, int* pages);
attnjit_status attnjit_paged_cache_free_requests(const attnjit_paged_cache* cache, int* requests);
attnjit_status attnjit_paged_cache_contains(const attnjit_paged_cache* cache, attnjit_request_id id, int* contains);
attnjit_status attnjit_paged_cache_length(const attnjit_paged_cache* cache, attnjit_request_id id, int* tokens);
/// Gives the count of a request's page ids, and writes as many of them as `pages` has `room` for.
attnjit_status attnjit_paged_cache_pages(const attnjit_paged_cache* cache, attnjit_request_id id, int* pages, int room,
                                         int* count);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
