#include "c/dispatch_args.h"
#include "c/enums.h"
#include "c/handles.h"

using namespace attnjit;
using namespace attnjit::c;

namespace {

const Schedule& filled(const attnjit_schedule* step) {
  const std::optional<Schedule>& schedule = held("step", step);
  if (!schedule) refuse("step is empty; accepted: one whose latest attnjit_dispatch_schedule succeeded");
  return *schedule;
}

/// A call that replaces a schedule. One that fails must not leave the previous step's in its place.
template <class Make>
attnjit_status refill(const char* function, std::string_view name, attnjit_schedule* step, const Make& make) noexcept {
  const attnjit_status status = guard(function, [&] {
    std::optional<Schedule>& schedule = held(name, step);
    schedule = make();
  });
  if (status != ATTNJIT_OK && step != nullptr) step->value.reset();
  return status;
}

}  // namespace

void attnjit_dispatch_destroy(attnjit_dispatch* dispatch) { delete dispatch; }

attnjit_status attnjit_dispatch_spec(const attnjit_dispatch* dispatch, char** spec) {
  return give(__func__, "spec", spec, [&] { return owned_copy(held("dispatch", dispatch).spec().to_json()); });
}

attnjit_status attnjit_dispatch_operation(const attnjit_dispatch* dispatch, attnjit_operation* operation) {
  return give(__func__, "operation", operation, [&] { return to_c(held("dispatch", dispatch).operation()); });
}

attnjit_status attnjit_schedule_create(attnjit_schedule** step) {
  return give(__func__, "step", step, [] { return new attnjit_schedule; });
}

void attnjit_schedule_destroy(attnjit_schedule* step) { delete step; }

attnjit_status attnjit_dispatch_workspace_bytes(const attnjit_dispatch* dispatch, const attnjit_capacity* capacity,
                                                size_t* bytes) {
  return give(__func__, "bytes", bytes,
              [&] { return held("dispatch", dispatch).workspace_bytes(read_capacity(capacity)); });
}

attnjit_status attnjit_dispatch_schedule(const attnjit_dispatch* dispatch, const attnjit_batch* batch,
                                         const attnjit_capacity* capacity, void* workspace, size_t workspace_bytes,
                                         attnjit_stream stream, attnjit_schedule* step) {
  return refill(__func__, "step", step, [&] {
    const Workspace memory{required("workspace", workspace), workspace_bytes};
    return held("dispatch", dispatch).schedule(read_tensors("batch", batch), read_capacity(capacity), memory, stream);
  });
}

attnjit_status attnjit_dispatch_survey(const attnjit_dispatch* dispatch, const attnjit_schedule* step,
                                       const attnjit_mask_args* mask, attnjit_stream stream,
                                       attnjit_schedule* surveyed) {
  return refill(__func__, "surveyed", surveyed,
                [&] { return held("dispatch", dispatch).survey(filled(step), read_mask_args(mask), stream); });
}

attnjit_status attnjit_dispatch_resume(const attnjit_dispatch* dispatch, const attnjit_batch* batch,
                                       const attnjit_capacity* capacity, void* workspace, size_t workspace_bytes,
                                       int surveyed, attnjit_schedule* step) {
  return refill(__func__, "step", step, [&] {
    const Workspace memory{required("workspace", workspace), workspace_bytes};
    const Dispatch& attention = held("dispatch", dispatch);
    return attention.resume(read_tensors("batch", batch), read_capacity(capacity), memory, surveyed != 0);
  });
}

attnjit_status attnjit_dispatch_run(const attnjit_dispatch* dispatch, const attnjit_schedule* step,
                                    const attnjit_attention_args* args, attnjit_stream stream) {
  return guard(__func__, [&] { held("dispatch", dispatch).run(filled(step), read_attention_args(args), stream); });
}

attnjit_status attnjit_dispatch_check(const attnjit_dispatch* dispatch, const attnjit_batch* batch,
                                      const attnjit_attention_args* args, attnjit_stream stream) {
  return guard(__func__, [&] {
    held("dispatch", dispatch).check(read_tensors("batch", batch), read_attention_args(args), stream);
  });
}

attnjit_status attnjit_dispatch_append(const attnjit_dispatch* dispatch, const attnjit_batch* batch,
                                       const attnjit_append_args* args, attnjit_stream stream) {
  return guard(__func__, [&] {
    held("dispatch", dispatch).append(read_tensors("batch", batch), read_tensors("args", args), stream);
  });
}

attnjit_status attnjit_dispatch_mla_append(const attnjit_dispatch* dispatch, const attnjit_batch* batch,
                                           const attnjit_mla_append_args* args, attnjit_stream stream) {
  return guard(__func__, [&] {
    held("dispatch", dispatch).mla_append(read_tensors("batch", batch), read_tensors("args", args), stream);
  });
}

attnjit_status attnjit_dispatch_mla_gather(const attnjit_dispatch* dispatch, const attnjit_batch* batch,
                                           const attnjit_mla_gather_args* args, attnjit_stream stream) {
  return guard(__func__, [&] {
    held("dispatch", dispatch).mla_gather(read_tensors("batch", batch), read_tensors("args", args), stream);
  });
}

attnjit_status attnjit_dispatch_mla_expand(const attnjit_dispatch* dispatch, const attnjit_batch* batch,
                                           const attnjit_mla_expand_args* args, attnjit_stream stream) {
  return guard(__func__, [&] {
    held("dispatch", dispatch).mla_expand(read_tensors("batch", batch), read_mla_expand_args(args), stream);
  });
}

attnjit_status attnjit_dispatch_check_append(const attnjit_dispatch* dispatch, const attnjit_batch* batch,
                                             const attnjit_append_args* args, attnjit_stream stream) {
  return guard(__func__, [&] {
    held("dispatch", dispatch).check_append(read_tensors("batch", batch), read_tensors("args", args), stream);
  });
}

attnjit_status attnjit_dispatch_check_mla_append(const attnjit_dispatch* dispatch, const attnjit_batch* batch,
                                                 const attnjit_mla_append_args* args, attnjit_stream stream) {
  return guard(__func__, [&] {
    held("dispatch", dispatch).check_mla_append(read_tensors("batch", batch), read_tensors("args", args), stream);
  });
}

attnjit_status attnjit_dispatch_select(const attnjit_dispatch* dispatch, const attnjit_batch* batch,
                                       const attnjit_select_args* args, attnjit_stream stream) {
  return guard(__func__, [&] {
    held("dispatch", dispatch).select(read_tensors("batch", batch), read_tensors("args", args), stream);
  });
}

attnjit_status attnjit_dispatch_select_workspace_bytes(const attnjit_dispatch* dispatch, int query_tokens, int max_keys,
                                                       size_t* bytes) {
  return give(__func__, "bytes", bytes,
              [&] { return held("dispatch", dispatch).select_workspace_bytes(query_tokens, max_keys); });
}

attnjit_status attnjit_dispatch_merge(const attnjit_dispatch* dispatch, const attnjit_merge_args* args,
                                      attnjit_stream stream) {
  return guard(__func__, [&] { held("dispatch", dispatch).merge(read_merge_args(args), stream); });
}
