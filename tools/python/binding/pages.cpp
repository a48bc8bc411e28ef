// The page allocator.
#include "attnjit/paged_cache.h"
#include "binding.h"
#include "integers.h"
#include "runtime/tensor_fields.h"
#include "views.h"

namespace attnjit::python {
namespace {

using Drafts = std::vector<std::tuple<nb::handle, nb::handle, nb::list>>;

RequestId to_id(nb::handle id) { return whole_number<RequestId>("the request's id", id); }

/// A PagedCache with the tensors whose pages it may copy.
struct Pages {
  Pages(const Spec& spec, const Site& site, nb::handle pages, nb::handle requests, nb::handle max_len, bool padded,
        const nb::list& storage, nb::handle rollback_tokens, nb::handle token_dim)
      : gpu(site.gpu()),
        views(site, 0),
        cache(spec, {whole_number("pages", pages), whole_number("requests", requests), whole_number("max_len", max_len),
                     padded, view_all(storage), site.device, whole_number("rollback_tokens", rollback_tokens),
                     whole_number("token_dim", token_dim)}) {}

  std::vector<Tensor> view_all(const nb::list& storage) {
    std::vector<Tensor> tensors;
    for (const nb::handle tensor : storage) tensors.push_back(views.of("storage", tensor, Access::write));
    return tensors;
  }

  std::optional<int> gpu;
  Views views;
  PagedCache cache;
};

/// The tables as DLPack arrays, which keep the cache alive.
nb::dict batch_of(nb::pointer_and_handle<Pages> pages) {
  const Batch& tables = pages.p->cache.batch();
  const std::optional<int> gpu = pages.p->gpu;
  nb::dict arrays;
  for (const auto& field : detail::tensor_fields<Batch>) {
    const Tensor& table = field.of(tables);
    if (!table) continue;
    const std::vector<std::size_t> shape(table.shape.begin(), table.shape.begin() + table.rank);
    arrays[to_text(field.name)] = nb::ndarray<nb::array_api>(
        table.data, shape.size(), shape.data(), pages.h, table.strides.data(), nb::dtype<int>(),
        gpu ? nb::device::cuda::value : nb::device::cpu::value, gpu.value_or(0));
  }
  return arrays;
}

std::vector<Extension> to_step(const nb::dict& extensions) {
  std::vector<Extension> step;
  step.reserve(extensions.size());
  for (const auto [id, tokens] : extensions) step.push_back({to_id(id), whole_number("a request's tokens", tokens)});
  return step;
}

std::vector<Draft> to_drafts(const Drafts& given) {
  std::vector<Draft> drafts;
  drafts.reserve(given.size());
  for (const auto& [id, tokens, accepted] : given) {
    Draft& draft = drafts.emplace_back(Draft{to_id(id), whole_number("a draft's tokens", tokens)});
    for (const nb::handle index : accepted) draft.accepted.push_back(whole_number("an accepted index", index));
  }
  return drafts;
}

Prefix to_prefix(nb::handle of, nb::handle tokens) { return {to_id(of), whole_number("the prefix's tokens", tokens)}; }
Stream to_stream(StreamHandle stream) { return reinterpret_cast<Stream>(stream.value_or(0)); }

}  // namespace

void bind_pages(nb::module_& m) {
  nb::class_<Pages>(m, "Pages")
      .def(nb::init<const Spec&, const Site&, nb::handle, nb::handle, nb::handle, bool, const nb::list&, nb::handle,
                    nb::handle>())
      .def("batch", &batch_of)
      .def("admit", [](Pages& pages, nb::handle id) { pages.cache.admit(to_id(id)); })
      .def("fork", [](Pages& pages, nb::handle id, nb::handle of,
                      nb::handle tokens) { pages.cache.admit(to_id(id), to_prefix(of, tokens)); })
      .def("keep_prefix", [](Pages& pages, nb::handle id, nb::handle of,
                             nb::handle tokens) { pages.cache.keep_prefix(to_id(id), to_prefix(of, tokens)); })
      .def("truncate", [](Pages& pages, nb::handle id,
                          nb::handle tokens) { pages.cache.truncate(to_id(id), whole_number("tokens", tokens)); })
      .def("free", [](Pages& pages, nb::handle id) { pages.cache.free(to_id(id)); })
      .def("extend", [](Pages& pages, const nb::dict& step,
                        StreamHandle stream) { pages.cache.extend(to_step(step), to_stream(stream)); })
      .def("accept", [](Pages& pages, const Drafts& drafts,
                        StreamHandle stream) { pages.cache.accept(to_drafts(drafts), to_stream(stream)); })
      .def("pages_needed",
           [](const Pages& pages, const nb::dict& step) { return pages.cache.pages_needed(to_step(step)); })
      .def("fits", [](const Pages& pages, const nb::dict& step) { return pages.cache.fits(to_step(step)); })
      .def("free_pages", [](const Pages& pages) { return pages.cache.free_pages(); })
      .def("free_requests", [](const Pages& pages) { return pages.cache.free_requests(); })
      .def("contains", [](const Pages& pages, nb::handle id) { return pages.cache.contains(to_id(id)); })
      .def("length", [](const Pages& pages, nb::handle id) { return pages.cache.length(to_id(id)); })
      .def("pages", [](const Pages& pages, nb::handle id) { return pages.cache.pages(to_id(id)); });
}

}  // namespace attnjit::python
