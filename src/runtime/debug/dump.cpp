#include "runtime/debug/dump.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include <atomic>
#include <mutex>

#include "runtime/debug/used_pages.h"
#include "runtime/tensor_fields.h"
#include "support/fail.h"
#include "support/files.h"

namespace attnjit::detail {
namespace {

/// All layers of a process count together. A process that turns to another folder starts again.
std::int64_t next_call(const std::filesystem::path& folder) {
  static std::mutex mutex;
  static std::map<std::filesystem::path, std::int64_t> counts;
  const std::lock_guard lock(mutex);
  return counts[folder]++;
}

/// Processes in different containers may have the same id.
std::filesystem::path new_call_folder(const std::filesystem::path& parent, std::int64_t call) {
  prepare_dump_folder(parent);
  const std::string name = formatted("call-{:04}-pid-{}", call, ::getpid());
  for (int attempt = 1;; ++attempt) {
    std::filesystem::path folder = parent / (attempt == 1 ? name : formatted("{}-{}", name, attempt));
    std::error_code error;
    if (std::filesystem::create_directory(folder, error)) return folder;
    if (error) fail(ErrorCode::io_failed, "cannot make {}: {}", folder.string(), error.message());
  }
}

/// A full disk must not stop the program that is being looked at.
template <class Write>
bool try_writing(const Write& write) {
  try {
    write();
    return true;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::io_failed) throw;
    say(formatted("ATTNJIT_DUMP: {}", error.what()));
    return false;
  }
}

/// A dimension with a stride of 0 is saved with a size of 1, which means the same.
Tensor unexpanded(Tensor bias) {
  for (int dim = 0; dim < bias.rank; ++dim) {
    if (bias.strides[dim] == 0 && bias.shape[dim] > 1) bias.shape[dim] = 1;
  }
  return bias;
}

HostCopy scalar_tensor(DType dtype, double value) {
  HostCopy scalar(dtype, {1});
  if (dtype == DType::f32) {
    *static_cast<float*>(scalar.view().data) = static_cast<float>(value);
  } else {
    *static_cast<int*>(scalar.view().data) = static_cast<int>(value);
  }
  return scalar;
}

}  // namespace

void prepare_dump_folder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (!error && ::access(folder.c_str(), W_OK | X_OK) != 0) error = {errno, std::generic_category()};
  if (error)
    fail(ErrorCode::io_failed, "ATTNJIT_DUMP is {}, which cannot be written: {}", folder.string(), error.message());
}

std::optional<Dump> Dump::begin(const Program& program, const Schedule& step, const AttentionArgs& args,
                                Stream stream) {
  const DebugOptions& options = program.debug;
  if (program.device->is_capturing(stream)) {
    static std::atomic_flag said;
    if (!said.test_and_set()) {
      say(formatted("{} cannot see the calls in a CUDA graph, and does not count them; turn graphs off to see them",
                    options.dump_folder.empty() ? "ATTNJIT_LOG" : "ATTNJIT_DUMP"));
    }
    return std::nullopt;
  }
  const std::int64_t call = next_call(options.dump_folder);
  if (options.log_calls) {
    say(formatted("call {}: {} requests, q {}, k {}", call, request_slots(step.batch()), shape_of(args.q),
                  shape_of(args.k)));
  }
  if (!options.dumps(call)) return std::nullopt;

  Dump dump(program, stream);
  dump.add_inputs(step.batch(), args);
  dump.add_caches(step.batch(), args);
  dump.add_settings(step.capacity(), args);
  const bool written = try_writing([&] {
    dump.folder_ = new_call_folder(options.dump_folder, call);
    write_file(dump.folder_ / dump_spec_file, program.spec.to_json() + "\n");
    dump.write();
    say(formatted("call {} is dumped in {}", call, dump.folder_.string()));
  });
  return written ? std::optional(std::move(dump)) : std::nullopt;
}

void Dump::finish(const AttentionArgs& args) {
  add("out", args.out);
  add("lse", args.lse);
  try_writing([&] { write(); });
}

void Dump::add(const std::string& name, const Tensor& tensor) {
  if (tensor) tensors_[name] = HostCopy(*program_->device, tensor, stream_);
}

void Dump::add_inputs(const Batch& batch, const AttentionArgs& args) {
  for (const auto& field : tensor_fields<Batch>) add(std::string(field.name), field.of(batch));
  for (const auto& field : tensor_fields<AttentionArgs>) {
    const Tensor& tensor = field.of(args);
    if (field.access == Access::write || field.content == Content::cache) continue;
    add(std::string(field.name), field.content == Content::bias ? unexpanded(tensor) : tensor);
  }
  for (const NamedTensor& hook : args.tensors) add("tensors." + hook.name, hook.tensor);
  for (const HookScalar& wanted : program_->spec.scalars) {
    const double value = std::ranges::find(args.scalars, wanted.name, &NamedScalar::name)->value;
    tensors_["scalars." + wanted.name] = scalar_tensor(wanted.dtype, value);
  }
}

void Dump::add_caches(const Batch& batch, const AttentionArgs& args) {
  const HostBatch host(*program_, batch, stream_);
  const UsedPages k_pages(host, Side::k, args.k), v_pages(host, Side::v, args.v ? args.v : args.k);
  for (const auto& field : tensor_fields<AttentionArgs>) {
    const Tensor& cache = field.of(args);
    if (field.content != Content::cache || !cache) continue;
    const UsedPages& used = field.name.starts_with('v') ? v_pages : k_pages;
    tensors_[std::string(field.name)] = used.download(*program_->device, cache, stream_);
  }
  if (batch.kv_indptr) return;
  const char* table = batch.page_table ? "page_table" : batch.page_indices ? "page_indices" : "cache_rows";
  tensors_[table] = k_pages.table();
  tensors_["page_ids"] = k_pages.ids();
  if (!batch.v_page_table) return;
  tensors_["v_page_table"] = v_pages.table();
  tensors_["v_page_ids"] = v_pages.ids();
}

void Dump::add_settings(const Capacity& capacity, const AttentionArgs& args) {
  const DeviceInfo& device = program_->device->info();
  metadata_ = {{"arch", std::string(name(program_->arch))},
               {"device", device.ordinal ? formatted("{} (cuda:{})", device.name, *device.ordinal) : device.name},
               {"zero_padding", args.zero_padding ? "1" : "0"},
               {"capacity.requests", std::to_string(capacity.requests)},
               {"capacity.query_tokens", std::to_string(capacity.query_tokens)}};
  for (const auto& [key, field] : optional_capacity_fields) {
    if (capacity.*field) metadata_[key] = std::to_string(*(capacity.*field));
  }
  for (const auto& field : tensor_fields<AttentionArgs>) {
    const Tensor& tensor = field.of(args);
    if (!tensor) continue;
    metadata_[formatted("view.{}", field.name)] =
        formatted("shape {}, strides {}", shape_of(tensor), std::span(tensor.strides).first(tensor.rank));
  }
}

void Dump::write() const {
  TensorMapping views;
  for (const auto& [tensor_name, copy] : tensors_) views[tensor_name] = copy.view();
  write_file(folder_ / dump_call_file, to_safetensors(views, metadata_));
}

}  // namespace attnjit::detail
