#include "support/files.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <random>

#include "support/fail.h"

namespace attnjit::detail {
namespace {

namespace fs = std::filesystem;

std::string last_error() { return std::generic_category().message(errno); }

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(written);
  }
  return true;
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

std::string read_all(int descriptor, std::string_view name, std::size_t limit) {
  struct stat status {};
  const std::size_t size = ::fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : 0;
  if (size > limit) refuse("{} has {} bytes; the limit is {}", name, size, limit);

  std::string bytes(size + 1, '\0');  // The spare byte finds the end without growing.
  for (std::size_t filled = 0;;) {
    if (filled == bytes.size()) bytes.resize(2 * filled + 4096);
    const ssize_t count = ::read(descriptor, bytes.data() + filled, bytes.size() - filled);
    if (count < 0 && errno != EINTR) refuse("cannot read {}: {}", name, last_error());
    if (count > 0) filled += count;
    if (filled > limit) refuse("{} is longer than the limit of {} bytes", name, limit);
    if (count == 0) {
      bytes.resize(filled);
      return bytes;
    }
  }
}

std::string read_file(const fs::path& path, std::size_t limit) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) refuse("cannot read {}: {}", path.string(), last_error());
  return read_all(file.get(), path.string(), limit);
}

void write_file(const fs::path& path, std::string_view bytes, mode_t mode) {
  std::error_code ignored;
  if (fs::is_other(path, ignored)) {  // Such as /dev/null, which the rename would replace.
    fail(ErrorCode::io_failed, "cannot write {}: it is not a regular file", path.string());
  }
  rlimit size_limit{};
  if (::getrlimit(RLIMIT_FSIZE, &size_limit) == 0 && bytes.size() > size_limit.rlim_cur) {  // Writing would kill us.
    fail(ErrorCode::io_failed, "cannot write {}: its {} bytes are more than `ulimit -f` allows", path.string(),
         bytes.size());
  }
  std::random_device random;
  const std::string partial = formatted("{}{}{:08x}{:08x}", path.string(), partial_suffix, random(), random());
  const int file = ::open(partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (file < 0) fail(ErrorCode::io_failed, "cannot write {}: {}", path.string(), last_error());
  const bool written = write_all(file, bytes);
  // A network file system may report a full disk only on closing.
  if (::close(file) == 0 && written && ::rename(partial.c_str(), path.c_str()) == 0) return;
  const std::string reason = last_error();
  ::unlink(partial.c_str());
  fail(ErrorCode::io_failed, "cannot write {}: {}", path.string(), reason);
}

void write_output(fs::path path, std::string_view bytes) {
  constexpr int most_links = 40;
  std::error_code error;
  for (int links = 0; fs::is_symlink(path, error) && !fs::is_other(path, error); ++links) {
    if (links == most_links) fail(ErrorCode::io_failed, "cannot write {}: its links form a loop", path.string());
    path = path.parent_path() / fs::read_symlink(path, error);
  }
  write_file(path, bytes);
}

std::string environment(const char* name) {
  const char* value = ::secure_getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace attnjit::detail
