#include "attnjit/bundle.h"

#include "jit/bundle_format.h"
#include "spec/limits.h"
#include "support/files.h"
#include "support/formatted.h"

namespace attnjit {

Bundle Bundle::open(const std::filesystem::path& path) {
  return detail::decode_bundle(detail::read_file(path, detail::limits::bundle_bytes), path.string());
}

Bundle Bundle::from_bytes(std::span<const std::byte> bytes) {
  return detail::decode_bundle({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, "the bundle in memory");
}

std::span<const std::byte> Bundle::bytes() const { return std::as_bytes(std::span(data_->bytes)); }

void Bundle::save(const std::filesystem::path& path) const { detail::write_output(path, data_->bytes); }

std::vector<BundleItem> Bundle::items() const {
  std::vector<BundleItem> items;
  for (const detail::BundleEntry& entry : data_->entries) items.push_back(entry.item);
  return items;
}

bool Bundle::current() const { return data_->abi == detail::kernel_abi; }

std::string Bundle::explain() const {
  std::string text = formatted("Bundle of {} bytes, format {}, kernel ABI {}, built by {}.\n", data_->bytes.size(),
                               data_->format, data_->abi, data_->built_by);
  if (!current()) {
    text += formatted("This attnjit has kernel ABI {}, so it compiles these specs again.\n", detail::kernel_abi);
  }
  const Spec* shown = nullptr;
  for (const auto& [item, kernels] : data_->entries) {
    if (shown == nullptr || *shown != item.spec) text += formatted("\n{}\n", item.spec.to_json());
    shown = &item.spec;
    text += formatted("{} for {}\n", name(item.operation), name(item.arch));
    for (const auto& [record, cubin] : kernels) {
      text += formatted("  {:<24} {:>8} bytes", record.name, cubin.size());
      if (current()) text += formatted(", {} threads, {} bytes of shared memory", record.threads, record.shared_bytes);
      text += '\n';
    }
  }
  return text;
}

}  // namespace attnjit
