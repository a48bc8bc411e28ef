#include "arguments.h"

#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <map>
#include <span>

#include "emulator/emulator.h"
#include "support/text.h"

namespace attnjit::python {
namespace {

using detail::refuse;

/// The type's table of C functions, which give a view without a call into Python.
const dlpack::ExchangeApi* exchange_api(nb::handle type) {
  static std::map<PyObject*, const dlpack::ExchangeApi*> known;  // The GIL guards it, and its types are never freed.
  if (const auto found = known.find(type.ptr()); found != known.end()) return found->second;
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  const dlpack::ExchangeApi* api = nullptr;
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") != 0) {
    api = static_cast<const dlpack::ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  }
  return known[type.inc_ref().ptr()] =
             api != nullptr && api->version.major == 1 && api->view != nullptr ? api : nullptr;
}

struct Export {
  dlpack::Tensor tensor{};
  nb::object owner{};
  bool read_only = false;
};

/// The capsule is left unconsumed, so that it frees the export when it goes.
Export export_by_capsule(std::string_view name, nb::handle object, Stream stream) {
  if (!nb::hasattr(object, "__dlpack__")) {
    throw nb::type_error(
        formatted("{} is of type {}; expected a tensor with __dlpack__", name, nb::inst_name(object).c_str()).c_str());
  }
  // torch exports no tensor that requires grad, not even a weight under no_grad().
  if (nb::getattr(object, "requires_grad", nb::none()).is(Py_True)) {
    return export_by_capsule(name, object.attr("detach")(), stream);
  }
  const auto device = nb::cast<int>(nb::int_(object.attr("__dlpack_device__")()[0]));
  const bool on_gpu = device == dlpack::cuda || device == dlpack::cuda_managed;
  // The producer orders its pending work before this stream. DLPack calls the default stream 1.
  const nb::object consumer =
      on_gpu ? nb::cast(std::max<std::uintptr_t>(reinterpret_cast<std::uintptr_t>(stream), 1)) : nb::none();

  Export result;
  try {
    result.owner =
        object.attr("__dlpack__")(nb::arg("stream") = consumer, nb::arg("max_version") = nb::make_tuple(1, 1));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
    result.owner = object.attr("__dlpack__")(nb::arg("stream") = consumer);
  }
  PyObject* capsule = result.owner.ptr();
  if (PyCapsule_IsValid(capsule, "dltensor_versioned") != 0) {
    const auto* versioned = static_cast<const dlpack::Versioned*>(PyCapsule_GetPointer(capsule, "dltensor_versioned"));
    if (versioned->version.major != 1) refuse("{} uses DLPack {}; expected version 1", name, versioned->version.major);
    result.tensor = versioned->tensor;
    result.read_only = (versioned->flags & dlpack::Versioned::read_only) != 0;
  } else {
    const void* legacy = PyCapsule_GetPointer(capsule, "dltensor");
    if (legacy == nullptr) throw nb::python_error();
    result.tensor = *static_cast<const dlpack::Tensor*>(legacy);
  }
  return result;
}

Export export_by_api(const dlpack::ExchangeApi& api, nb::handle object) {
  Export result{.owner = nb::borrow(object)};
  if (api.view(object.ptr(), &result.tensor) != 0) throw nb::python_error();
  return result;
}

DType dtype_of(std::string_view name, const dlpack::Tensor& tensor) {
  struct Known {
    dlpack::TypeCode code;
    int bits;
    int lanes;
    DType dtype;
  };
  static constexpr Known known[] = {
      {dlpack::brain_float, 16, 1, DType::bf16},      {dlpack::ieee_float, 16, 1, DType::f16},
      {dlpack::ieee_float, 32, 1, DType::f32},        {dlpack::signed_integer, 32, 1, DType::int32},
      {dlpack::signed_integer, 64, 1, DType::int64},  {dlpack::signed_integer, 8, 1, DType::int8},
      {dlpack::unsigned_integer, 8, 1, DType::uint8}, {dlpack::boolean, 8, 1, DType::uint8},
      {dlpack::float8_e4m3fn, 8, 1, DType::fp8_e4m3}, {dlpack::float8_e5m2, 8, 1, DType::fp8_e5m2},
      {dlpack::float4_e2m1fn, 4, 2, DType::uint8},
  };
  for (const Known& type : known) {
    if (type.code == tensor.code && type.bits == tensor.bits && type.lanes == tensor.lanes) return type.dtype;
  }
  refuse(
      "{} has {}-bit elements of DLPack type {}; expected f16, bf16, f32, fp8 (e4m3fn or e5m2), int8, uint8, bool, "
      "int32 or int64",
      name, tensor.bits, static_cast<int>(tensor.code));
}

void check_place(std::string_view name, const dlpack::Tensor& tensor, const Site& site) {
  const bool on_cpu = tensor.device_type == dlpack::cpu || tensor.device_type == dlpack::cuda_host;
  const bool on_gpu = tensor.device_type == dlpack::cuda;
  const std::optional<int> gpu = site.gpu();
  if (gpu ? (on_gpu && tensor.device_id == *gpu) || tensor.device_type == dlpack::cuda_managed : on_cpu) return;
  refuse("{} is on {}; expected {}", name,
         on_cpu   ? "the CPU"
         : on_gpu ? formatted("cuda:{}", tensor.device_id)
                  : formatted("a device of DLPack type {}", static_cast<int>(tensor.device_type)),
         gpu ? formatted("cuda:{}, where the kernels were loaded", *gpu) : "the CPU, for the emulator");
}

/// torch gives a fake tensor the address 0, and a view of one its offset from there. Real memory seldom lies so low.
void check_is_real(std::string_view name, nb::handle object, const Tensor& view) {
  const auto address = reinterpret_cast<std::uintptr_t>(view.data);
  if (address >> 40 != 0 || view.elements() == 0 || !nb::hasattr(object, "storage_offset")) return;
  if (address == nb::cast<std::uintptr_t>(object.attr("storage_offset")()) * (bits(view.dtype) / 8)) {
    refuse("{} has no memory of its own, as with a fake tensor or a wrapper; expected a plain tensor", name);
  }
}

/// From the first byte to the last of a view with no negative strides.
std::size_t extent_bytes(const Tensor& tensor) {
  std::int64_t last = 0;
  for (int dim = 0; dim < tensor.rank; ++dim)
    last += (tensor.shape[dim] - 1) * std::max<std::int64_t>(tensor.strides[dim], 0);
  return tensor.elements() == 0 ? 0 : (last + 1) * (bits(tensor.dtype) / 8);
}

template <class Args>
struct Field {
  std::string_view name;
  Tensor& (*of)(Args& args);
  bool written;
};

// clang-format off
#define READS(field)  {#field, [](auto& args) -> Tensor& { return args.field; }, false}
#define WRITES(field) {#field, [](auto& args) -> Tensor& { return args.field; }, true}

constexpr Field<Batch> batch_fields[] = {
    READS(q_indptr), READS(q_lens), READS(page_table), READS(kv_lens), READS(page_indptr), READS(page_indices),
    READS(last_page_len), READS(v_page_table), READS(kv_indptr), READS(cache_rows), READS(live_requests),
    READS(q_positions)};

constexpr Field<AttentionArgs> attention_fields[] = {
    READS(q), READS(k), READS(v), WRITES(out), WRITES(lse), READS(q_rope), READS(sinks), READS(alibi_slopes),
    READS(q_scale), READS(k_scale), READS(v_scale), READS(k_block_scales), READS(v_block_scales), READS(mask_bits),
    READS(mask_indptr)};

constexpr Field<MergeArgs> merge_fields[] = {WRITES(out), WRITES(lse)};

constexpr Field<AppendArgs> append_fields[] = {
    WRITES(qkv), WRITES(q), READS(k), READS(v), WRITES(k_cache), WRITES(v_cache), WRITES(q_out), WRITES(k_out),
    READS(slots), READS(positions), READS(rope_table), READS(q_bias), READS(k_bias), READS(v_bias), READS(q_norm),
    READS(k_norm), READS(q_scale), READS(k_scale), READS(v_scale), WRITES(k_block_scales), WRITES(v_block_scales)};

constexpr Field<MlaAppendArgs> mla_append_fields[] = {
    READS(latent), READS(k_rope), WRITES(cache), WRITES(q_rope), READS(q), WRITES(q_out), WRITES(k_rope_out),
    READS(slots), READS(positions), READS(rope_table), READS(q_scale), READS(k_scale), WRITES(k_block_scales)};

constexpr Field<MlaGatherArgs> mla_gather_fields[] = {
    READS(cache), WRITES(out), READS(offsets), READS(starts), READS(k_scale), READS(k_block_scales)};

constexpr Field<MlaExpandArgs> mla_expand_fields[] = {
    READS(cached.k_nope), READS(cached.k_rope), READS(cached.v), READS(cached.offsets), READS(fresh.k_nope),
    READS(fresh.k_rope), READS(fresh.v), READS(fresh.offsets), WRITES(k), WRITES(v)};
// clang-format on

#undef READS
#undef WRITES

template <class Args, std::size_t count>
void read_field(Views& views, const Field<Args> (&fields)[count], std::string_view name, nb::handle value, Args& args) {
  for (const Field<Args>& field : fields) {
    if (field.name != name) continue;
    field.of(args) = views.of(name, value, field.written);
    return;
  }
  std::vector<std::string_view> names;
  for (const Field<Args>& field : fields) names.push_back(field.name);
  throw nb::type_error(
      formatted("unexpected tensor {}; expected {}", detail::quote(name), detail::alternatives(names)).c_str());
}

template <class Args, std::size_t count>
void read_fields(Views& views, const Field<Args> (&fields)[count], const nb::dict& given, Args& args) {
  for (const auto& [key, value] : given) read_field(views, fields, nb::cast<std::string_view>(key), value, args);
}

template <class Args, std::size_t count>
std::vector<std::string> written_fields(const Field<Args> (&fields)[count]) {
  std::vector<std::string> names;
  for (const Field<Args>& field : fields) {
    if (field.written) names.emplace_back(field.name);
  }
  return names;
}

}  // namespace

void Views::follow(const dlpack::ExchangeApi& producer, const dlpack::Tensor& tensor) {
  followed_ = &producer;
  Stream own = nullptr;
  if (producer.current_work_stream(tensor.device_type, tensor.device_id, &own) != 0) throw nb::python_error();
  if (!stream_) stream_ = reinterpret_cast<std::uintptr_t>(own);
  detail::Device& device = *site_.device;
  // A wait would join a stream to a capture, or break one. Whoever captures has ordered the streams.
  if (own != stream() && !device.is_capturing(own) && !device.is_capturing(stream())) device.order_after(stream(), own);
}

Tensor Views::of(std::string_view name, nb::handle object, bool written) {
  if (object.is_none()) return {};
  const dlpack::ExchangeApi* api = exchange_api(object.type());
  Export source;
  try {
    source = api != nullptr ? export_by_api(*api, object) : export_by_capsule(name, object, stream());
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    const nb::str why(error.value());
    refuse("{} has no memory that DLPack can give ({}); a fake or meta tensor has none, and fp8 needs torch 2.10", name,
           detail::split(why.c_str(), '\n').front());
  }
  const dlpack::Tensor& from = source.tensor;
  check_place(name, from, site_);
  if (api != nullptr && api != followed_ && site_.gpu()) follow(*api, from);
  if (written && source.read_only) refuse("{} is read-only; expected a tensor that may be written", name);
  if (from.rank > Tensor::max_rank) refuse("{} has rank {}; expected at most {}", name, from.rank, Tensor::max_rank);

  const void* data = from.data == nullptr ? nullptr : static_cast<const char*>(from.data) + from.byte_offset;
  const DType dtype = dtype_of(name, from);
  const Tensor view = from.rank == 0 ? Tensor(data, dtype, {1})
                                     : Tensor(data, dtype, std::span(from.shape, from.rank),
                                              std::span(from.strides, from.strides == nullptr ? 0 : from.rank));
  check_is_real(name, object, view);
  owners_.push_back(std::move(source.owner));
  if (!site_.gpu()) loans_.push_back(emulator::lend(*site_.device, data, extent_bytes(view)));
  return view;
}

Workspace Views::workspace(nb::handle object) {
  const Tensor view = of("workspace", object, true);
  if (view.rank != 1 || (view.shape[0] > 1 && view.strides[0] != 1)) {
    refuse("workspace has rank {} and stride {}; expected a dense one-dimensional tensor", view.rank, view.strides[0]);
  }
  return {.data = view.data, .bytes = extent_bytes(view)};
}

void Views::read(const nb::dict& given, AttentionArgs& args) {
  constexpr std::string_view prefix = "tensors.";
  for (const auto& [key, value] : given) {
    const auto name = nb::cast<std::string_view>(key);
    if (name.starts_with(prefix)) {
      args.tensors.push_back({std::string(name.substr(prefix.size())), of(name, value, false)});
    } else {
      read_field(*this, attention_fields, name, value, args);
    }
  }
}

void Views::read(const nb::dict& given, MergeArgs& args) {
  const auto part = [&](const char* field) {
    const std::string name = formatted("parts.{}.{}", args.parts.size(), field);
    return of(name, given.get(name.c_str(), nb::none()), false);
  };
  while (given.contains(formatted("parts.{}.out", args.parts.size()).c_str())) {
    args.parts.push_back({.out = part("out"), .lse = part("lse")});
  }
  for (const auto& [key, value] : given) {
    const auto name = nb::cast<std::string_view>(key);
    if (!name.starts_with("parts.")) read_field(*this, merge_fields, name, value, args);
  }
}

void Views::read(const nb::dict& given, Batch& batch) { read_fields(*this, batch_fields, given, batch); }
void Views::read(const nb::dict& given, AppendArgs& args) { read_fields(*this, append_fields, given, args); }
void Views::read(const nb::dict& given, MlaAppendArgs& args) { read_fields(*this, mla_append_fields, given, args); }
void Views::read(const nb::dict& given, MlaGatherArgs& args) { read_fields(*this, mla_gather_fields, given, args); }
void Views::read(const nb::dict& given, MlaExpandArgs& args) { read_fields(*this, mla_expand_fields, given, args); }

std::vector<std::string> written_by(std::string_view method) {
  if (method == "run") return written_fields(attention_fields);
  if (method == "merge") return written_fields(merge_fields);
  if (method == "append") return written_fields(append_fields);
  if (method == "mla_append") return written_fields(mla_append_fields);
  if (method == "mla_gather") return written_fields(mla_gather_fields);
  if (method == "mla_expand") return written_fields(mla_expand_fields);
  return {};
}

}  // namespace attnjit::python
