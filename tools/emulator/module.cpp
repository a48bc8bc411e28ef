#include "emulator/module.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "emulator/host_source.h"
#include "support/fail.h"

namespace attnjit::emulator {
namespace {

// The file stays open while the library is loaded: its path is what tells libraries apart, and a debugger reads it.
std::shared_ptr<void> open_library(const std::string& name, const std::string& code) {
  const int file = memfd_create(name.c_str(), MFD_CLOEXEC);
  const bool written = file >= 0 && write(file, code.data(), code.size()) == static_cast<ssize_t>(code.size());
  void* library =
      written ? dlopen(formatted("/proc/{}/fd/{}", getpid(), file).c_str(), RTLD_NOW | RTLD_LOCAL) : nullptr;
  if (library == nullptr) {
    const std::string reason = written ? dlerror() : std::strerror(errno);
    if (file >= 0) close(file);
    detail::fail(ErrorCode::device_failed, "the emulator cannot load {}: {}", name, reason);
  }
  return {library, [file](void* handle) {
            dlclose(handle);
            close(file);
          }};
}

}  // namespace

Module::Module(const std::string& name, const std::string& code) : library_(open_library(name, code)) {
  const auto find = [&](const char* symbol) {
    void* address = dlsym(library_.get(), symbol);
    if (address == nullptr) detail::fail(ErrorCode::device_failed, "the code of {} does not define {}", name, symbol);
    return address;
  };
  entry = reinterpret_cast<decltype(entry)>(find(name.c_str()));
  params_bytes = *static_cast<const unsigned*>(find(params_bytes_symbol));
  running = static_cast<emulated::Running*>(find("emulated_running"));
}

bool Module::contains(const void* pointer) const {
  Dl_info theirs;
  Dl_info ours;
  return dladdr(pointer, &theirs) != 0 && dladdr(running, &ours) != 0 && theirs.dli_fbase == ours.dli_fbase;
}

}  // namespace attnjit::emulator
