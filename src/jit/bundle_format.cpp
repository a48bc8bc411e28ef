#include "jit/bundle_format.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "jit/archive.h"
#include "spec/limits.h"
#include "support/fail.h"

namespace attnjit::detail {
namespace {

constexpr int newest_format = 1;

/// The binding stops compiling when LaunchRecord gains a field. Add it here, and raise `kernel_abi`.
std::vector<int*> numbers_of(LaunchRecord& record) {
  auto& [name, threads, shared_bytes, blocks_per_sm, tile_rows, tile_keys, request_rows, box_rows] = record;
  return {&threads, &shared_bytes, &blocks_per_sm, &tile_rows, &tile_keys, &request_rows, &box_rows};
}

std::string encode_numbers(LaunchRecord record) {
  ArchiveWriter writer;
  for (const int* number : numbers_of(record)) writer.number(static_cast<std::uint32_t>(*number));
  return writer.unsealed();
}

/// Text that may be shown on a terminal.
std::string read_label(ArchiveReader& reader) {
  const std::string_view label = reader.text();
  if (!std::ranges::all_of(label, [](char c) { return c >= ' ' && c <= '~'; })) reader.damaged("a name is not text");
  return std::string(label);
}

BundleItem read_item(ArchiveReader& reader) {
  const std::string_view spec = reader.text();
  const std::string operation = read_label(reader);
  const std::string arch = read_label(reader);
  try {
    return {Spec::from_json(spec), parse_operation(operation), parse_arch(arch)};
  } catch (const Error& error) {
    reader.damaged(formatted("it has an item that this version cannot read: {}", error.what()));
  }
}

BundledKernel read_kernel(ArchiveReader& reader, const BundleData& bundle,
                          const std::vector<std::string_view>& cubins) {
  BundledKernel kernel;
  kernel.record.name = read_label(reader);
  ArchiveReader numbers(reader.text(), bundle.origin);
  if (bundle.abi == kernel_abi) {
    for (int* number : numbers_of(kernel.record)) *number = static_cast<int>(numbers.number());
    numbers.finish();
  }
  const std::size_t index = reader.number();
  if (index >= cubins.size()) reader.damaged("a kernel has no cubin");
  kernel.cubin = cubins[index];
  return kernel;
}

}  // namespace

std::string encode_bundle(const std::vector<BundleEntry>& entries, std::string_view built_by, int abi) {
  std::map<std::tuple<std::string, std::string_view, std::string_view>, const BundleEntry*> sorted;
  std::map<std::string_view, std::size_t> cubins;
  for (const BundleEntry& entry : entries) {
    if (!sorted.try_emplace({entry.item.spec.to_json(), name(entry.item.operation), name(entry.item.arch)}, &entry)
             .second)
      continue;
    for (const BundledKernel& kernel : entry.kernels) cubins.try_emplace(kernel.cubin);
  }

  ArchiveWriter writer(bundle_magic);
  writer.number(newest_format).number(abi).text(built_by).number(cubins.size());
  for (std::size_t next = 0; auto& [cubin, index] : cubins) {
    index = next++;
    writer.text(cubin);
  }
  writer.number(sorted.size());
  for (const auto& [key, entry] : sorted) {
    const auto& [spec, operation, arch] = key;
    writer.text(spec).text(operation).text(arch).number(entry->kernels.size());
    for (const BundledKernel& kernel : entry->kernels) {
      writer.text(kernel.record.name).text(encode_numbers(kernel.record)).number(cubins.at(kernel.cubin));
    }
  }
  return writer.sealed();
}

Bundle decode_bundle(std::string bytes, std::string origin) {
  if (bytes.size() > limits::bundle_bytes)
    refuse("{} has {} bytes; the limit is {}", origin, bytes.size(), limits::bundle_bytes);
  if (!bytes.starts_with(bundle_magic)) refuse("{} is not a bundle; `attnjit compile SPEC -o FILE` makes one", origin);
  auto bundle = std::make_shared<BundleData>();
  bundle->bytes = std::move(bytes);
  bundle->origin = std::move(origin);

  ArchiveReader reader = ArchiveReader::unseal(bundle->bytes, bundle_magic, bundle->origin);
  bundle->format = static_cast<int>(reader.number());
  if (bundle->format < 1 || bundle->format > newest_format) {
    refuse("{} is in bundle format {}, and this attnjit reads formats up to {}; use a newer attnjit", bundle->origin,
           bundle->format, newest_format);
  }
  bundle->abi = static_cast<int>(reader.number());
  bundle->built_by = read_label(reader);
  std::vector<std::string_view> cubins;
  for (std::size_t left = reader.number(); left > 0; --left) {
    if (cubins.emplace_back(reader.text()).empty()) reader.damaged("a cubin is empty");
  }
  for (std::size_t left = reader.number(); left > 0; --left) {
    BundleEntry& entry = bundle->entries.emplace_back(BundleEntry{read_item(reader), {}});
    for (std::size_t kernels = reader.number(); kernels > 0; --kernels) {
      entry.kernels.push_back(read_kernel(reader, *bundle, cubins));
    }
  }
  reader.finish();
  return Bundle(std::move(bundle));
}

}  // namespace attnjit::detail
