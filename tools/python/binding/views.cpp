#include "views.h"

#include "emulator/emulator.h"
#include "runtime/elements.h"
#include "support/fail.h"
#include "support/text.h"

namespace attnjit::python {
namespace {

using detail::extent_of;
using detail::refuse;

void check_place(std::string_view name, DLDevice place, const Site& site) {
  const bool on_cpu = place.device_type == kDLCPU || place.device_type == kDLCUDAHost;
  const bool on_gpu = place.device_type == kDLCUDA;
  const std::optional<int> gpu = site.gpu();
  if (gpu ? (on_gpu && place.device_id == *gpu) || place.device_type == kDLCUDAManaged : on_cpu) return;
  refuse("{} is on {}; expected {}", name,
         on_cpu   ? "the CPU"
         : on_gpu ? formatted("cuda:{}", place.device_id)
                  : formatted("a device of DLPack type {}", static_cast<int>(place.device_type)),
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

}  // namespace

void Views::follow(const DLPackExchangeAPI& producer, DLDevice place) {
  followed_ = &producer;
  Stream own = nullptr;
  if (producer.current_work_stream(place.device_type, place.device_id, &own) != 0) throw nb::python_error();
  if (!stream_) stream_ = reinterpret_cast<std::uintptr_t>(own);
  detail::Device& device = *site_.device;
  // A wait would join a stream to a capture, or break one. Whoever captures has ordered the streams.
  if (own != stream() && !device.is_capturing(own) && !device.is_capturing(stream())) device.order_after(stream(), own);
}

Tensor Views::of(std::string_view name, nb::handle object, Access access) {
  if (object.is_none()) return {};
  const DLPackExchangeAPI* api = exchange_api(object.type());
  Export source;
  try {
    source = api != nullptr ? export_by_api(*api, object) : export_by_capsule(name, object, stream());
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    const nb::str why(error.value());
    refuse("{} has no memory that DLPack can give ({}); a fake or meta tensor has none, and fp8 needs torch 2.10", name,
           detail::split(why.c_str(), '\n').front());
  }
  const DLDevice place = source.tensor.device;
  check_place(name, place, site_);
  if (api != nullptr && api != followed_ && site_.gpu()) follow(*api, place);
  if (access == Access::write && source.read_only)
    refuse("{} is read-only; expected a tensor that may be written", name);

  const Tensor view = to_tensor(name, source.tensor);
  check_is_real(name, object, view);
  owners_.push_back(std::move(source.owner));
  if (!site_.gpu()) loans_.push_back(emulator::lend(*site_.device, extent_of(view).data(), extent_of(view).size()));
  return view;
}

Workspace Views::workspace(nb::handle object) {
  const Tensor view = of("workspace", object, Access::write);
  if (view.rank != 1 || (view.shape[0] > 1 && view.strides[0] != 1)) {
    refuse("workspace has rank {} and stride {}; expected a dense one-dimensional tensor", view.rank, view.strides[0]);
  }
  return {.data = view.data, .bytes = extent_of(view).size()};
}

}  // namespace attnjit::python
