#include "jit/nvrtc.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>

#include "jit/fork.h"
#include "support/digest.h"
#include "support/fail.h"
#include "support/files.h"
#include "support/text.h"

namespace attnjit::detail {
namespace {

namespace fs = std::filesystem;

/// The calls of nvrtc.h that we use, declared here so that building attnjit does not need NVRTC. Zero is success.
struct Library {
  using Program = void*;
  using SizeOf = int (*)(Program, std::size_t*);
  using Fetch = int (*)(Program, char*);

  int (*create)(Program*, const char*, const char*, int, const char* const*, const char* const*) = nullptr;
  int (*destroy)(Program*) = nullptr;
  int (*compile)(Program, int, const char* const*) = nullptr;
  const char* (*describe)(int) = nullptr;
  SizeOf log_size = nullptr, cubin_size = nullptr, ptx_size = nullptr;
  Fetch log = nullptr, cubin = nullptr, ptx = nullptr;
  std::pair<int, int> version{};
  std::vector<int> capabilities{};
};

Library load_library(const fs::path& path) {
  void* handle = ::dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (handle == nullptr) fail(ErrorCode::no_compiler, "NVRTC cannot be loaded: {}", ::dlerror());
  const auto bind = [&]<class Function>(Function& function, const char* symbol) {
    function = reinterpret_cast<Function>(::dlsym(handle, symbol));
    if (function == nullptr)
      fail(ErrorCode::no_compiler, "{} is not NVRTC 12 or 13: it has no {}", path.string(), symbol);
  };
  Library nvrtc;
  int (*get_version)(int*, int*) = nullptr;
  int (*count_capabilities)(int*) = nullptr;
  int (*get_capabilities)(int*) = nullptr;
  bind(get_version, "nvrtcVersion");
  bind(count_capabilities, "nvrtcGetNumSupportedArchs");
  bind(get_capabilities, "nvrtcGetSupportedArchs");
  bind(nvrtc.create, "nvrtcCreateProgram");
  bind(nvrtc.destroy, "nvrtcDestroyProgram");
  bind(nvrtc.compile, "nvrtcCompileProgram");
  bind(nvrtc.describe, "nvrtcGetErrorString");
  bind(nvrtc.log_size, "nvrtcGetProgramLogSize");
  bind(nvrtc.log, "nvrtcGetProgramLog");
  bind(nvrtc.cubin_size, "nvrtcGetCUBINSize");
  bind(nvrtc.cubin, "nvrtcGetCUBIN");
  bind(nvrtc.ptx_size, "nvrtcGetPTXSize");
  bind(nvrtc.ptx, "nvrtcGetPTX");

  auto& [major, minor] = nvrtc.version;
  get_version(&major, &minor);
  if (major < 12)
    fail(ErrorCode::no_compiler, "{} is NVRTC {}.{}; attnjit needs 12 or 13", path.string(), major, minor);
  int count = 0;
  count_capabilities(&count);
  nvrtc.capabilities.resize(count);
  get_capabilities(nvrtc.capabilities.data());

  // NVRTC opens its built-ins by name, and outside a toolkit only an already loaded copy answers to that.
  const std::string builtins = formatted("libnvrtc-builtins.so.{}.{}", major, minor);
  if (::dlopen((path.parent_path() / builtins).c_str(), RTLD_LAZY | RTLD_LOCAL) == nullptr &&
      ::dlopen(builtins.c_str(), RTLD_LAZY | RTLD_LOCAL) == nullptr) {
    fail(ErrorCode::no_compiler, "{} needs {} beside it: {}", path.string(), builtins, ::dlerror());
  }
  return nvrtc;
}

/// Libraries stay loaded for the life of the process.
const Library& library_at(const fs::path& path) {
  static std::mutex mutex;
  static auto& libraries = *new std::map<fs::path, Library>;
  const std::lock_guard lock(mutex);
  const auto found = libraries.find(path);
  return found != libraries.end() ? found->second : libraries.emplace(path, load_library(path)).first->second;
}

/// Tells builds of the library apart by their size and their two ends, which hold the build id and the section table.
/// Unlike a path or a date, that is the same wherever the library is installed.
std::string fingerprint(const fs::path& path) {
  constexpr off_t sample = 4096;
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  const off_t size = file ? ::lseek(file.get(), 0, SEEK_END) : -1;
  std::string ends(2 * sample, '\0');
  if (size < 0 || ::pread(file.get(), ends.data(), sample, 0) < 0 ||
      ::pread(file.get(), ends.data() + sample, sample, std::max<off_t>(size - sample, 0)) < 0) {
    fail(ErrorCode::no_compiler, "cannot read {}: {}", path.string(), std::generic_category().message(errno));
  }
  return digest(ends + std::to_string(size)).substr(0, 16);
}

std::string fetch(Library::Program program, Library::SizeOf size_of, Library::Fetch copy) {
  std::size_t size = 0;
  size_of(program, &size);
  std::string bytes(size, '\0');
  if (size > 0) copy(program, bytes.data());
  return bytes;
}

std::string without_terminator(std::string text) {
  while (text.ends_with('\0')) text.pop_back();
  return text;
}

}  // namespace

Nvrtc::Nvrtc(const fs::path& library, std::string target, bool line_info)
    : library_(library), target_(std::move(target)), options_{"-arch=" + target_, "-std=c++17", "-Xptxas=-v"} {
  if (line_info) options_.emplace_back("-lineinfo");
  identity_ = formatted("nvrtc-{} {}", fingerprint(library), fmt::join(options_, " "));
}

Binary Nvrtc::compile(const std::string& name, const std::string& source) const {
  return translate(name, source, Output::cubin);
}

std::string Nvrtc::ptx(const std::string& name, const std::string& source) const {
  return without_terminator(translate(name, source, Output::ptx).code);
}

Binary Nvrtc::translate(const std::string& name, const std::string& source, Output output) const {
  const DelayFork nvrtc_holds_locks;
  const Library& nvrtc = library_at(library_);
  const auto [major, minor] = nvrtc.version;
  if (std::ranges::count(nvrtc.capabilities, std::stoi(target_.substr(3))) == 0) {
    fail(ErrorCode::no_compiler, "NVRTC {}.{} ({}) knows sm_{}, but not {}; name a newer one in ATTNJIT_NVRTC", major,
         minor, library_.string(), fmt::join(nvrtc.capabilities, ", sm_"), target_);
  }
  std::vector<const char*> options;
  options.reserve(options_.size() + 2);
  for (const std::string& option : options_) options.push_back(option.c_str());
  if (nvrtc.version >= std::pair{12, 4}) options.push_back("--minimal");  // Skips declaring textures and the runtime.
  // NVRTC's own cache hides the log of ptxas, and initialises the driver.
  if (nvrtc.version >= std::pair{12, 9}) options.push_back("--no-cache");

  // With a relative name, the cubin would depend on the working directory.
  const std::string file = formatted("/attnjit/{}.cu", name);
  Library::Program program = nullptr;
  if (const int result = nvrtc.create(&program, source.c_str(), file.c_str(), 0, nullptr, nullptr); result != 0) {
    fail(ErrorCode::compile_failed, "NVRTC cannot take {}.cu: {}", name, nvrtc.describe(result));
  }
  const std::unique_ptr<Library::Program, decltype(nvrtc.destroy)> owner(&program, nvrtc.destroy);
  const int result = nvrtc.compile(program, static_cast<int>(options.size()), options.data());
  std::string log = without_terminator(fetch(program, nvrtc.log_size, nvrtc.log));
  if (result != 0 && nvrtc.version == std::pair{12, 0} && target_ == "sm_89" && log.find("x2' requires") != log.npos) {
    fail(ErrorCode::no_compiler,
         "NVRTC 12.0 ({}) lacks the FP8 conversions of sm_89; name 12.1 or later in ATTNJIT_NVRTC, or plan for sm_86",
         library_.string());
  }
  if (result != 0) {
    fail(ErrorCode::compile_failed, "NVRTC {}.{} cannot compile {}.cu for {} ({}):\n{}", major, minor, name, target_,
         nvrtc.describe(result), trim(log));
  }
  if (output == Output::ptx) return {fetch(program, nvrtc.ptx_size, nvrtc.ptx), std::move(log)};
  return {fetch(program, nvrtc.cubin_size, nvrtc.cubin), formatted("NVRTC {}.{}\n{}", major, minor, log)};
}

}  // namespace attnjit::detail
