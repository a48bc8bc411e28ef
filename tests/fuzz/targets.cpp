// libFuzzer targets for everything that reads a user's file. FUZZ_TARGET names the one to run. A reader may throw
// Error; any other exception, any crash and any broken invariant is a finding.
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>

#include "attnjit/error.h"
#include "attnjit/model.h"
#include "jit/archive.h"
#include "jit/bundle_format.h"
#include "jit/disk_cache.h"
#include "plan/make_plan.h"
#include "reference/safetensors.h"
#include "spec/rope.h"
#include "support/files.h"
#include "support/formatted.h"

namespace attnjit {
namespace {

using namespace detail;

void require(bool holds, std::string_view what) {
  if (holds) return;
  fmt::print(stderr, "broken: {}\n", what);
  std::abort();
}

/// Whatever is accepted prints, reads back the same, and has usable frequencies.
void check_accepted(const Spec& spec) {
  try {
    require(spec.resolved() == spec, "resolving twice changes a spec");
    require(Spec::from_json(spec.to_json()) == spec, "a printed spec reads back differently");
  } catch (const Error& error) {
    require(false, error.what());
  }
  if (spec.position_encoding.type != PositionType::rope) return;
  const RopeFrequencies rope = rope_frequencies(spec.position_encoding);
  require(std::ranges::all_of(rope.radians, [](double x) { return std::isfinite(x) && x >= 0; }),
          "a frequency is wild");
}

void fuzz_spec(std::string_view input) {
  const Spec spec = Spec::from_json(input);
  check_accepted(spec);
  const std::size_t pick = std::hash<std::string_view>{}(input);
  const Operation operation = pick % 2 == 0 ? Operation::attention : static_cast<Operation>(pick / 2 % 7);
  require(!make_plan(spec, operation, static_cast<Arch>(pick / 14 % 6)).kernels().empty(), "a plan is empty");
}

void fuzz_config(std::string_view input) {
  for (const ModelPart& part : Model::from_json(input).parts()) check_accepted(part.spec);
}

void fuzz_tensors(std::string_view input) {
  const Descriptor file(::memfd_create("tensors", 0));
  require(::write(file.get(), input.data(), input.size()) == std::ssize(input), "the input cannot be written");
  reference::HostMemory memory;
  for (const auto& [name, tensor] : reference::read_safetensors(formatted("/proc/self/fd/{}", file.get()), memory)) {
    require(tensor.elements() * bits(tensor.dtype) / 8 <= std::ssize(input), "a tensor is larger than its file");
  }
}

/// No mutation passes a checksum, so the input's is mended to let the fuzzer reach the fields behind it.
std::string resealed(std::string_view input) {
  return ArchiveWriter(input.substr(0, input.size() - std::min<std::size_t>(input.size(), 32))).sealed();
}

void fuzz_cache_entry(std::string_view input) {
  const std::string bytes = input.size() % 8 == 7 ? std::string(input) : resealed(input);
  require(CacheEntry::decode(bytes).encode() == bytes, "an entry encodes differently");
}

void fuzz_bundle(std::string_view input) {
  const Bundle bundle = decode_bundle(input.size() % 8 == 7 ? std::string(input) : resealed(input), "the input");
  require(!bundle.explain().empty(), "a bundle has no listing");
  for (const BundleItem& item : bundle.items()) check_accepted(item.spec);
}

/// The seeds that are not text.
void write_seeds(const std::filesystem::path& folder) {
  const Spec spec = Spec::from_json(R"({"heads": 8, "head_dim": 64})");
  const BundledKernel kernel{{.name = "decode", .threads = 128}, "cubin"};
  write_file(folder / "bundle/seed",
             encode_bundle({{{spec, Operation::attention, Arch::sm_80}, {kernel, kernel}}}, "test"));
  write_file(folder / "cache_entry/seed", CacheEntry{"key", "decode", "compiler", {"code", "log"}}.encode());
  reference::HostMemory memory;
  detail::write_file(folder / "tensors/seed", reference::to_safetensors({{"q", memory.allocate(DType::bf16, {2, 1, 8})},
                                                                         {"q_indptr", memory.ints({0, 2})}}));
}

}  // namespace
}  // namespace attnjit

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const std::string folder = attnjit::detail::environment("FUZZ_SEEDS");
  if (!folder.empty()) attnjit::write_seeds(folder);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace attnjit;
  static const std::map<std::string, void (*)(std::string_view)> targets = {{"spec", fuzz_spec},
                                                                            {"config", fuzz_config},
                                                                            {"tensors", fuzz_tensors},
                                                                            {"cache_entry", fuzz_cache_entry},
                                                                            {"bundle", fuzz_bundle}};
  static const auto target = targets.find(environment("FUZZ_TARGET"));
  require(target != targets.end(), "FUZZ_TARGET must be spec, config, tensors, cache_entry or bundle");
  try {
    target->second({reinterpret_cast<const char*>(data), size});
  } catch (const Error& error) {
    require(*error.what() != '\0', "a refusal has no message");
  }
  return 0;
}
