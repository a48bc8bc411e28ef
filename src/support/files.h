#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <string>
#include <string_view>

namespace attnjit::detail {

/// An open file descriptor, or a failed attempt at one.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  explicit operator bool() const { return number_ >= 0; }
  int get() const { return number_; }

 private:
  int number_;
};

/// The rest of an open file or pipe. Throws `invalid_argument` on failure, and past `limit` bytes.
std::string read_all(int descriptor, std::string_view name, std::size_t limit);

std::string read_file(const std::filesystem::path& path, std::size_t limit);

/// Until `write_file` has finished, its bytes are in a file whose name adds this and a random number to the path.
constexpr std::string_view partial_suffix = ".partial-";

/// Replaces the file in one step, so that no reader ever sees a part of it. Throws `io_failed`, and leaves nothing.
void write_file(const std::filesystem::path& path, std::string_view bytes, mode_t mode = 0666);

/// The same for a path that a user named. If it is a symbolic link, the link stays and its target is written.
void write_output(std::filesystem::path path, std::string_view bytes);

/// The value of an environment variable, which is empty if it is not set.
std::string environment(const char* name);

}  // namespace attnjit::detail
