// One call of `run` as a folder that `attnjit run` replays. docs/debugging.md describes the files.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "attnjit/dispatch.h"
#include "runtime/debug/host_copy.h"
#include "runtime/debug/safetensors.h"
#include "runtime/program.h"

namespace attnjit::detail {

constexpr std::string_view dump_spec_file = "spec.json";
constexpr std::string_view dump_call_file = "call.safetensors";

/// The fields of a Capacity that may be unset, by their names in a dump's metadata.
inline constexpr std::pair<const char*, std::optional<int> Capacity::*> optional_capacity_fields[] = {
    {"capacity.max_q_len", &Capacity::max_q_len},
    {"capacity.max_sms", &Capacity::max_sms},
    {"capacity.splits", &Capacity::splits},
    {"capacity.prefill_keys", &Capacity::prefill_keys},
};

/// Makes the folder of ATTNJIT_DUMP, and throws `io_failed` if it cannot be written.
void prepare_dump_folder(const std::filesystem::path& folder);

class Dump {
 public:
  /// Numbers the call, and logs it or saves its inputs as the program's options ask. They are on disk before any kernel
  /// starts, in case one fails or hangs. Gives nothing for a call that is not dumped.
  static std::optional<Dump> begin(const Program& program, const Schedule& step, const AttentionArgs& args,
                                   Stream stream);

  /// Waits for the call, and adds its outputs.
  void finish(const AttentionArgs& args);

 private:
  Dump(const Program& program, Stream stream) : program_(&program), stream_(stream) {}

  void add(const std::string& name, const Tensor& tensor);
  void add_inputs(const Batch& batch, const AttentionArgs& args);
  void add_caches(const Batch& batch, const AttentionArgs& args);
  void add_settings(const Capacity& capacity, const AttentionArgs& args);
  void write() const;

  const Program* program_;
  Stream stream_;
  std::filesystem::path folder_;
  std::map<std::string, HostCopy> tensors_;
  Metadata metadata_;
};

}  // namespace attnjit::detail
