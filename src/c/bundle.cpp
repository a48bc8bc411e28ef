#include "c/enums.h"
#include "c/handles.h"

using namespace attnjit;
using namespace attnjit::c;

attnjit_status attnjit_bundle_open(const char* path, attnjit_bundle** bundle) {
  return give(__func__, "bundle", bundle, [&] { return new attnjit_bundle{Bundle::open(required("path", path))}; });
}

attnjit_status attnjit_bundle_from_bytes(const void* data, size_t bytes, attnjit_bundle** bundle) {
  return give(__func__, "bundle", bundle,
              [&] { return new attnjit_bundle{Bundle::from_bytes(bytes_at("data", data, bytes))}; });
}

void attnjit_bundle_destroy(attnjit_bundle* bundle) { delete bundle; }

attnjit_status attnjit_bundle_bytes(const attnjit_bundle* bundle, const void** data, size_t* bytes) {
  clear(bytes);
  return give(__func__, "data", data, [&] {
    const std::span<const std::byte> all = held("bundle", bundle).bytes();
    *required("bytes", bytes) = all.size();
    return all.data();
  });
}

attnjit_status attnjit_bundle_save(const attnjit_bundle* bundle, const char* path) {
  return guard(__func__, [&] { held("bundle", bundle).save(required("path", path)); });
}

attnjit_status attnjit_bundle_current(const attnjit_bundle* bundle, int* current) {
  return give(__func__, "current", current, [&] { return held("bundle", bundle).current(); });
}

attnjit_status attnjit_bundle_explain(const attnjit_bundle* bundle, char** text) {
  return give(__func__, "text", text, [&] { return owned_copy(held("bundle", bundle).explain()); });
}

attnjit_status attnjit_bundle_item_count(const attnjit_bundle* bundle, int* count) {
  return give(__func__, "count", count, [&] { return count_of(held("bundle", bundle).items()); });
}

attnjit_status attnjit_bundle_item(const attnjit_bundle* bundle, int index, char** spec, attnjit_operation* operation,
                                   attnjit_arch* arch) {
  clear(operation, arch);
  return give(__func__, "spec", spec, [&] {
    required("operation", operation);
    required("arch", arch);
    const BundleItem item = element(held("bundle", bundle).items(), "index", index);
    char* text = owned_copy(item.spec.to_json());
    *operation = to_c(item.operation);
    *arch = to_c(item.arch);
    return text;
  });
}
