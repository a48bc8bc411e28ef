#include "cli/disassemble.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <vector>

#include "spec/limits.h"
#include "support/fail.h"
#include "support/files.h"
#include "support/text.h"

namespace attnjit::cli {
namespace {

using namespace detail;

std::string find_nvdisasm() {
  const std::string folders = formatted("{}:{}/bin:/usr/local/cuda/bin", environment("PATH"), environment("CUDA_HOME"));
  for (const std::string_view folder : split(folders, ':')) {
    std::string path = formatted("{}/nvdisasm", folder);
    if (::access(path.c_str(), X_OK) == 0) return path;
  }
  fail(ErrorCode::no_compiler,
       "SASS needs nvdisasm, which is not on the PATH; the CUDA toolkit and the nvidia-cuda-nvdisasm wheel have it");
}

}  // namespace

std::string disassemble(std::string_view cubin) {
  const std::string program = find_nvdisasm();
  // Files in memory leave nothing behind, however the command ends.
  const Descriptor input(::memfd_create("cubin", 0));
  const Descriptor output(::memfd_create("sass", 0));
  if (!input || !output || ::write(input.get(), cubin.data(), cubin.size()) != std::ssize(cubin)) {
    fail(ErrorCode::io_failed, "cannot pass a cubin to nvdisasm: {}", std::generic_category().message(errno));
  }
  const std::string path = formatted("/proc/self/fd/{}", input.get());
  const char* arguments[] = {program.c_str(), "--print-code", "--print-line-info", path.c_str(), nullptr};

  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  pid_t child = 0;
  int status = ::posix_spawn(&child, program.c_str(), &actions, nullptr, const_cast<char**>(arguments), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (status != 0 || ::waitpid(child, &status, 0) < 0 || status != 0) {
    fail(ErrorCode::compile_failed, "{} failed; it must be at least as new as NVRTC", program);
  }
  ::lseek(output.get(), 0, SEEK_SET);
  return read_all(output.get(), "the output of nvdisasm", limits::cache_entry_bytes);
}

}  // namespace attnjit::cli
