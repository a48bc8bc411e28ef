#include "jit/find_nvrtc.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <vector>

#include "support/fail.h"
#include "support/files.h"
#include "support/text.h"

namespace attnjit::detail {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

constexpr std::string_view stem = "libnvrtc.so.";
constexpr int major_versions[] = {13, 12};

/// What is in `folder` and starts with `prefix`, in descending order of name.
Paths children(const fs::path& folder, std::string_view prefix) {
  Paths found;
  std::error_code error;
  for (fs::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
    if (at->path().filename().string().starts_with(prefix)) found.push_back(at->path());
  }
  std::ranges::sort(found, std::greater{});
  return found;
}

/// Relative entries are dropped: code must not be loaded from wherever the process happens to stand.
Paths path_list(const char* variable) {
  Paths paths;
  const std::string list = environment(variable);
  for (const std::string_view entry : split(list, ':')) {
    if (entry.starts_with('/')) paths.emplace_back(entry);
  }
  return paths;
}

/// Collects libraries until one suits the driver, so that the usual search costs a few `stat` calls.
class Finder {
 public:
  explicit Finder(int driver_major) : driver_major_(driver_major) {}

  const fs::path& best() const { return best_; }

  void folder(const fs::path& path) {
    for (const int major : major_versions) {
      const fs::path file = path / formatted("{}{}", stem, major);
      std::error_code ignored;
      if (done_ || !fs::is_regular_file(file, ignored)) continue;
      done_ = driver_major_ == 0 || major <= driver_major_;
      if (done_ || best_.empty()) best_ = file;
    }
  }

  void wheels(const fs::path& site_packages) {
    folder(site_packages / "nvidia/cu13/lib");
    folder(site_packages / "nvidia/cuda_nvrtc/lib");
  }

  /// A toolkit, a conda environment, or a Python installation or virtual environment.
  void prefix(const fs::path& path) {
    folder(path / "lib64");
    folder(path / "lib");
    if (done_) return;
    for (const fs::path& target : children(path / "targets", "")) folder(target / "lib");
    for (const fs::path& python : children(path / "lib", "python3")) {
      wheels(python / "site-packages");
      wheels(python / "dist-packages");
    }
  }

  void anything(const fs::path& path) {
    folder(path);
    wheels(path);
    prefix(path);
  }

  /// The copy that this process already uses, as one with PyTorch may.
  void loaded() {
    const auto visit = [](dl_phdr_info* library, std::size_t /*size*/, void* folders) {
      const fs::path path = library->dlpi_name;
      if (path.filename().string().starts_with(stem)) static_cast<Paths*>(folders)->push_back(path.parent_path());
      return 0;
    };
    Paths folders;
    if (!done_) ::dl_iterate_phdr(visit, &folders);
    for (const fs::path& path : folders) folder(path);
  }

  /// Next to attnjit itself, whether that is in a `lib` folder, a `bin` folder or a Python package.
  void beside_attnjit() {
    Dl_info self{};
    if (done_ || ::dladdr(&major_versions, &self) == 0) return;
    std::error_code ignored;
    const bool library = std::string_view(self.dli_fname).find(".so") != std::string_view::npos;
    const fs::path home = fs::canonical(library ? self.dli_fname : "/proc/self/exe", ignored).parent_path();
    if (home.empty()) return;
    folder(home);
    if (home.filename() == "bin") prefix(home.parent_path());
    for (fs::path above = home; above.has_relative_path(); above = above.parent_path()) {
      if (above.filename() == "site-packages" || above.filename() == "dist-packages") wheels(above);
    }
  }

  /// The dynamic linker's index holds full paths as plain strings.
  void linker_index() {
    std::error_code ignored;
    if (done_ || !fs::is_regular_file("/etc/ld.so.cache", ignored)) return;
    const std::string index = read_file("/etc/ld.so.cache", std::size_t{64} << 20);
    for (const std::string_view entry : split(index, '\0')) {
      if (entry.starts_with('/') && entry.find(stem) != std::string_view::npos) folder(fs::path(entry).parent_path());
    }
  }

 private:
  int driver_major_;
  bool done_ = false;
  fs::path best_;
};

fs::path find_in(const fs::path& given, std::string_view setting, int driver_major) {
  std::error_code ignored;
  if (fs::is_regular_file(given, ignored)) return fs::absolute(given);
  Finder finder(driver_major);
  finder.anything(fs::absolute(given));
  if (!finder.best().empty()) return finder.best();
  fail(ErrorCode::no_compiler, "{} is {}, and there is no libnvrtc.so.13 or libnvrtc.so.12 there", setting,
       given.string());
}

}  // namespace

fs::path find_nvrtc(const NvrtcSearch& search) {
  if (!search.given.empty()) return find_in(search.given, "the nvrtc option", search.driver_major);
  if (const fs::path given = environment("ATTNJIT_NVRTC"); !given.empty()) {
    return find_in(given, "ATTNJIT_NVRTC", search.driver_major);
  }
  Finder finder(search.driver_major);
  for (const fs::path& path : path_list("LD_LIBRARY_PATH")) finder.folder(path);
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"}) {
    for (const fs::path& path : path_list(variable)) finder.prefix(path);
  }
  finder.beside_attnjit();
  finder.prefix(ATTNJIT_CUDA_PREFIX);
  finder.prefix("/usr/local/cuda");
  finder.loaded();
  finder.linker_index();
  for (const fs::path& path : children("/usr/local", "cuda-")) finder.prefix(path);
  finder.prefix("/opt/cuda");
  for (const fs::path& path : path_list("PATH")) finder.prefix((path / "..").lexically_normal());
  for (const fs::path& path : path_list("HOME")) finder.prefix(path / ".local");
  if (!finder.best().empty()) return finder.best();
  fail(ErrorCode::no_compiler,
       "NVRTC (libnvrtc.so.13 or libnvrtc.so.12) was not found; install a CUDA toolkit, conda-forge's cuda-nvrtc or "
       "the nvidia-cuda-nvrtc wheel, or name the library in ATTNJIT_NVRTC");
}

}  // namespace attnjit::detail
