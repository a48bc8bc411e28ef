#include "emulator/host_compiler.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <mutex>
#include <vector>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "emulator/host_source.h"
#include "support/fail.h"

namespace attnjit::emulator {
namespace {

namespace fs = std::filesystem;
using detail::fail;

std::string environment(const char* variable, const char* fallback) {
  const char* value = std::getenv(variable);
  return value != nullptr && *value != '\0' ? value : fallback;
}

std::string read_file(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::string pattern = environment("TMPDIR", "/tmp") + "/attnjit-XXXXXX";
    if (mkdtemp(pattern.data()) == nullptr) {
      fail(ErrorCode::io_failed, "the emulator cannot create {}: {}; set TMPDIR", pattern, std::strerror(errno));
    }
    path_ = fs::absolute(pattern);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  fs::path operator/(const char* name) const { return path_ / name; }

 private:
  fs::path path_;
};

// Runs the compiler, with no shell, and says whether it succeeded. All that it prints goes to `log`.
bool run(std::vector<std::string> command, const fs::path& log) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    fail(ErrorCode::no_compiler, "the emulator cannot run '{}': {}; set ATTNJIT_EMULATOR_CXX to g++ or clang++",
         command[0], std::strerror(error));
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

class HostCompiler final : public detail::Compiler {
 public:
  HostCompiler() {
    // A fault unwinds the kernel's frames, so they need unwind tables although the kernel has no exceptions.
    command_ = {environment("ATTNJIT_EMULATOR_CXX", "c++"),
                "-std=c++17",
                "-shared",
                "-fPIC",
                "-pipe",
                "-w",
                "-fvisibility=hidden",
                "-fno-exceptions",
                "-fno-rtti",
                "-fasynchronous-unwind-tables",
                "-fno-threadsafe-statics",
                "-fno-strict-aliasing",
                "-fwrapv",
                "-fno-math-errno",
                "-ffp-contract=off",
                "-nodefaultlibs",
                "-Wl,-Bsymbolic"};
    if (environment("ATTNJIT_EMULATOR_DEBUG", "0") == "0") {
      command_.emplace_back("-O1");
    } else {
      command_.insert(command_.end(), {"-O0", "-g"});
    }
  }

  std::string identity() const override {
    std::call_once(identified_, [this] {
      const TemporaryFolder folder;
      run({command_[0], "--version"}, folder / "log");
      const std::string version = read_file(folder / "log");
      const std::string inputs = formatted("{}\n{}", fmt::join(command_, " "), all_host_files());
      identity_ = formatted("emulator {:016x}, {}", XXH3_64bits(inputs.data(), inputs.size()),
                            version.substr(0, version.find('\n')));
    });
    return identity_;
  }

  detail::Binary compile(const std::string& name, const std::string& source) const override {
    const TemporaryFolder folder;
    if (!(std::ofstream(folder / "kernel.cpp") << host_source(name, source) << std::flush)) {
      fail(ErrorCode::io_failed, "the emulator cannot write {}", (folder / "kernel.cpp").string());
    }
    std::vector<std::string> command = command_;
    command.insert(command.end(), {folder / "kernel.cpp", "-o", folder / "kernel.so", "-lm", "-lc", "-lgcc"});
    const bool built = run(command, folder / "log");
    std::string log = read_file(folder / "log");
    if (!built) fail(ErrorCode::compile_failed, "{} cannot compile {}.cu for the emulator:\n{}", command[0], name, log);
    return {read_file(folder / "kernel.so"), std::move(log)};
  }

 private:
  std::vector<std::string> command_;
  mutable std::once_flag identified_;
  mutable std::string identity_;
};

}  // namespace

std::shared_ptr<const detail::Compiler> make_host_compiler() { return std::make_shared<HostCompiler>(); }

}  // namespace attnjit::emulator
