// Compiled kernels on disk, one file each. An entry is published by a rename and verified whenever it is read, so
// any number of processes share a folder with no lock, and whatever happens to a file, the worst result is a miss.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "jit/compiler.h"

namespace attnjit::detail {

struct CacheEntry {
  std::string key;  ///< Also the stem of its file, so that a file under another name is not believed.
  std::string kernel;
  std::string compiler;
  Binary binary;

  std::string encode() const;
  /// Throws `invalid_argument` if the bytes are damaged.
  static CacheEntry decode(std::string_view bytes);
};

struct CacheFile {
  std::filesystem::path path;
  std::uint64_t bytes = 0;
  std::filesystem::file_time_type used{};
  bool partial = false;  ///< Its writer is still at work, or was killed.
};

class DiskCache {
 public:
  /// Takes what is not given from the environment. With an empty folder, or none to be found, the cache is off.
  DiskCache(const std::optional<std::filesystem::path>& folder, std::optional<std::uint64_t> max_bytes);

  const std::filesystem::path& folder() const { return folder_; }
  std::uint64_t max_bytes() const { return max_bytes_; }

  static std::string key(std::string_view compiler, std::string_view kernel, std::string_view source);

  /// Nothing if there is no such entry. Throws if there is one that cannot be used.
  std::optional<Binary> find(const std::string& key) const;
  /// Throws if the entry cannot be kept.
  void store(const CacheEntry& entry) const;

  /// The cache's own files, most recently used first. Other files in the folder are never listed or removed.
  std::vector<CacheFile> files() const;
  /// Throws if the file is damaged, or if someone else could have written it.
  static CacheEntry read(const std::filesystem::path& path);
  /// Removes abandoned partial files, and the least recently used entries beyond `bytes`. Returns what it removed.
  std::vector<CacheFile> prune(std::uint64_t bytes) const;

 private:
  std::filesystem::path path_of(const std::string& key) const;

  std::filesystem::path folder_;
  std::uint64_t max_bytes_;
};

/// Reads "4096", "512K", "100MiB" or "2G". `what` names the setting in a refusal.
std::uint64_t parse_byte_count(std::string_view text, std::string_view what);

}  // namespace attnjit::detail
