#include "jit/disk_cache.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <chrono>

#include "jit/archive.h"
#include "spec/limits.h"
#include "support/fail.h"
#include "support/files.h"
#include "support/text.h"

namespace attnjit::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view magic = "attnjit kernel 1\n";
constexpr std::string_view extension = ".kernel";
constexpr std::size_t key_digits = 32;
constexpr std::uint64_t default_max_bytes = std::uint64_t{1} << 30;
constexpr auto abandoned_after = std::chrono::minutes(10);

fs::path default_folder() {
  if (fs::path folder = environment("ATTNJIT_CACHE_DIR"); !folder.empty()) return folder;
  if (const fs::path xdg = environment("XDG_CACHE_HOME"); xdg.is_absolute()) return xdg / "attnjit";
  if (const fs::path home = environment("HOME"); home.is_absolute()) return home / ".cache" / "attnjit";
  return {};
}

std::uint64_t default_limit() {
  const std::string setting = environment("ATTNJIT_CACHE_SIZE");
  return setting.empty() ? default_max_bytes : parse_byte_count(setting, "ATTNJIT_CACHE_SIZE");
}

/// A failure shows when the entry is written.
void create_private_folder(const fs::path& folder) {
  fs::path prefix;
  for (const fs::path& part : folder) ::mkdir((prefix /= part).c_str(), 0700);
}

}  // namespace

std::string CacheEntry::encode() const {
  return ArchiveWriter(magic).text(key).text(kernel).text(compiler).text(binary.log).text(binary.code).sealed();
}

CacheEntry CacheEntry::decode(std::string_view bytes) {
  ArchiveReader reader = ArchiveReader::unseal(bytes, magic, "the entry");
  CacheEntry entry;
  for (std::string* field : {&entry.key, &entry.kernel, &entry.compiler, &entry.binary.log, &entry.binary.code}) {
    *field = reader.text();
  }
  reader.finish();
  return entry;
}

DiskCache::DiskCache(const std::optional<fs::path>& folder, std::optional<std::uint64_t> max_bytes)
    : folder_(folder ? *folder : default_folder()), max_bytes_(max_bytes ? *max_bytes : default_limit()) {
  std::error_code ignored;
  if (!folder_.empty()) folder_ = fs::absolute(folder_, ignored);
}

std::string DiskCache::key(std::string_view compiler, std::string_view kernel, std::string_view source) {
  return digest(ArchiveWriter(magic).text(compiler).text(kernel).text(source).unsealed());
}

fs::path DiskCache::path_of(const std::string& key) const { return folder_ / (key + std::string(extension)); }

CacheEntry DiskCache::read(const fs::path& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0) {
    refuse("the entry cannot be opened: {}", std::generic_category().message(errno));
  }
  if (!S_ISREG(status.st_mode)) refuse("the entry is not a regular file");
  // An entry is code that will run, and a checksum does not say who wrote it.
  if ((status.st_uid != ::geteuid() && status.st_uid != 0) || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    refuse("another user could have written the entry");
  }
  CacheEntry entry = CacheEntry::decode(read_all(file.get(), "the entry", limits::cache_entry_bytes));
  if (entry.key != path.stem()) refuse("the entry was stored under another key");
  return entry;
}

std::optional<Binary> DiskCache::find(const std::string& key) const {
  const fs::path path = path_of(key);
  if (folder_.empty() || ::access(path.c_str(), F_OK) != 0) return std::nullopt;
  CacheEntry entry = read(path);
  ::utimensat(AT_FDCWD, path.c_str(), nullptr, AT_SYMLINK_NOFOLLOW);  // Marks it as used, if the folder allows.
  return std::move(entry.binary);
}

void DiskCache::store(const CacheEntry& entry) const {
  if (folder_.empty()) fail(ErrorCode::io_failed, "there is no cache folder; ATTNJIT_CACHE_DIR names one");
  create_private_folder(folder_);
  write_file(path_of(entry.key), entry.encode(), 0600);
  prune(max_bytes_);
}

std::vector<CacheFile> DiskCache::files() const {
  std::vector<CacheFile> found;
  std::error_code error;
  for (fs::directory_iterator at(folder_, error), end; !error && at != end; at.increment(error)) {
    const std::string name = at->path().filename();
    if (name.find_first_not_of("0123456789abcdef") != key_digits) continue;
    const std::string_view ending = std::string_view(name).substr(key_digits);
    const bool partial = ending.starts_with(formatted("{}{}", extension, partial_suffix));
    if (!partial && ending != extension) continue;
    std::error_code gone;  // Another process may be pruning.
    const std::uintmax_t bytes = at->file_size(gone);
    found.push_back({at->path(), gone ? 0 : bytes, at->last_write_time(gone), partial});
  }
  std::ranges::sort(found, std::greater{}, &CacheFile::used);
  return found;
}

std::vector<CacheFile> DiskCache::prune(std::uint64_t bytes) const {
  const fs::file_time_type long_ago = fs::file_time_type::clock::now() - abandoned_after;
  std::vector<CacheFile> removed;
  std::uint64_t total = 0;
  for (const CacheFile& file : files()) {
    const bool surplus = file.partial ? file.used < long_ago : (total += file.bytes) > bytes;
    if (surplus && ::unlink(file.path.c_str()) == 0) removed.push_back(file);
  }
  return removed;
}

std::uint64_t parse_byte_count(std::string_view text, std::string_view what) {
  static constexpr std::pair<std::string_view, int> units[] = {{"", 0},     {"b", 0},   {"k", 10},  {"kb", 10},
                                                               {"kib", 10}, {"m", 20},  {"mb", 20}, {"mib", 20},
                                                               {"g", 30},   {"gb", 30}, {"gib", 30}};
  const std::string_view given = trim(text);
  std::uint64_t count = 0;
  const auto [end, error] = std::from_chars(given.data(), given.data() + given.size(), count);
  const std::string unit = lower_case(trim(given.substr(end - given.data())));
  for (const auto& [name, shift] : units) {
    if (error == std::errc{} && unit == name && count <= (UINT64_MAX >> shift)) return count << shift;
  }
  refuse("{} is {}; it must be a whole number of bytes, or one with K, M or G after it", what, quote(text));
}

}  // namespace attnjit::detail
