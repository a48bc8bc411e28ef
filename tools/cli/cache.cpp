#include <fmt/format.h>

#include "cli/commands.h"
#include "jit/disk_cache.h"
#include "support/fail.h"

namespace attnjit::cli {
namespace {

using detail::CacheFile;
using detail::DiskCache;

std::string summary(const std::vector<CacheFile>& files) {
  std::uint64_t bytes = 0;
  for (const CacheFile& file : files) bytes += file.bytes;
  return formatted("{} {}, {:.1f} MiB", files.size(), files.size() == 1 ? "entry" : "entries", bytes / 1048576.0);
}

std::string age(const CacheFile& file) {
  const auto elapsed = std::filesystem::file_time_type::clock::now() - file.used;
  const auto minutes = std::chrono::duration_cast<std::chrono::minutes>(elapsed).count();
  if (minutes < 120) return formatted("{} min ago", minutes);
  return minutes < 48 * 60 ? formatted("{} h ago", minutes / 60) : formatted("{} days ago", minutes / (24 * 60));
}

/// What is wrong with an entry, or nothing. One that another process has just removed is no fault.
std::optional<std::string> fault_of(const CacheFile& file) {
  try {
    if (!file.partial) DiskCache::read(file.path);
  } catch (const Error& error) {
    std::error_code ignored;
    if (std::filesystem::exists(std::filesystem::symlink_status(file.path, ignored))) return error.what();
  }
  return std::nullopt;
}

std::string contents(const CacheFile& file) {
  if (file.partial) return "(partly written)";
  try {
    const detail::CacheEntry entry = DiskCache::read(file.path);
    return formatted("{:<16} {}", entry.kernel, entry.compiler.substr(0, entry.compiler.find('\n')));
  } catch (const Error& error) {
    return formatted("({})", error.what());
  }
}

int list(const DiskCache& cache) {
  const std::vector<CacheFile> files = cache.files();
  for (const CacheFile& file : files) {
    fmt::print("{:.12}  {:>9}  {:>12}  {}\n", file.path.filename().string(), file.bytes, age(file), contents(file));
  }
  fmt::print("{}: {} of at most {:.1f} MiB\n", cache.folder().string(), summary(files), cache.max_bytes() / 1048576.0);
  return 0;
}

int verify(const DiskCache& cache) {
  const std::vector<CacheFile> files = cache.files();
  int bad = 0;
  for (const CacheFile& file : files) {
    if (const std::optional<std::string> fault = fault_of(file)) {
      fmt::print("{}: {}\n", file.path.string(), *fault);
      ++bad;
    }
  }
  fmt::print("{}: {} bad{}\n", summary(files), bad, bad > 0 ? "; `attnjit cache prune` removes them" : "");
  return bad > 0 ? 1 : 0;
}

void remove(const CacheFile& file) {
  std::error_code error;
  std::filesystem::remove(file.path, error);
  if (error) detail::fail(ErrorCode::io_failed, "cannot remove {}: {}", file.path.string(), error.message());
}

int prune(const DiskCache& cache, bool everything) {
  std::vector<CacheFile> removed;
  for (const CacheFile& file : cache.files()) {
    if (everything || fault_of(file)) remove(removed.emplace_back(file));
  }
  for (const CacheFile& file : cache.prune(cache.max_bytes())) removed.push_back(file);
  fmt::print("removed {}; kept {}\n", summary(removed), summary(cache.files()));
  return 0;
}

}  // namespace

int tend_cache(const CacheOptions& options) {
  std::optional<std::filesystem::path> folder;
  std::optional<std::uint64_t> max_bytes;
  if (!options.cache_dir.empty()) folder = options.cache_dir;
  if (!options.max_size.empty()) max_bytes = detail::parse_byte_count(options.max_size, "--max-size");
  const DiskCache cache(folder, max_bytes);
  if (cache.folder().empty()) {
    fmt::print("there is no cache: ATTNJIT_CACHE_DIR, XDG_CACHE_HOME and HOME are all unset\n");
    return 0;
  }
  if (options.action == CacheAction::list) return list(cache);
  if (options.action == CacheAction::verify) return verify(cache);
  return prune(cache, options.action == CacheAction::clear);
}

}  // namespace attnjit::cli
