// The runtime's tables of tensors, for the Python files.
#include "runtime/tensor_fields.h"

#include "binding.h"

namespace attnjit::python {
namespace {

using detail::Content;

const char* name_of(Content content) {
  switch (content) {
    case Content::indices:
      return "indices";
    case Content::rows:
      return "rows";
    case Content::cache:
      return "cache";
    case Content::scale:
      return "scale";
    case Content::floats:
      return "floats";
    case Content::bits:
      return "bits";
    case Content::bias:
      return "bias";
    case Content::lists:
      return "lists";
  }
  return "";
}

/// The name, the content and whether it is written, for each tensor.
template <class Args>
nb::list rows_of() {
  nb::list rows;
  for (const auto& field : detail::tensor_fields<Args>) {
    rows.append(nb::make_tuple(field.name, name_of(field.content), field.access == detail::Access::write));
  }
  return rows;
}

nb::dict tables() {
  nb::dict by_struct;
  by_struct["Batch"] = rows_of<Batch>();
  by_struct["AttentionArgs"] = rows_of<AttentionArgs>();
  by_struct["MaskArgs"] = rows_of<MaskArgs>();
  by_struct["SelectArgs"] = rows_of<SelectArgs>();
  by_struct["MergeArgs"] = rows_of<MergeArgs>();
  by_struct["AppendArgs"] = rows_of<AppendArgs>();
  by_struct["MlaAppendArgs"] = rows_of<MlaAppendArgs>();
  by_struct["MlaGatherArgs"] = rows_of<MlaGatherArgs>();
  by_struct["MlaTokens"] = rows_of<MlaTokens>();
  by_struct["MlaExpandArgs"] = rows_of<MlaExpandArgs>();
  return by_struct;
}

}  // namespace

void bind_tensor_fields(nb::module_& m) { m.def("tensor_fields", &tables); }

}  // namespace attnjit::python
