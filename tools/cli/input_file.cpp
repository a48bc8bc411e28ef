#include "cli/input_file.h"

#include <unistd.h>

#include "jit/bundle_format.h"
#include "spec/limits.h"
#include "support/fail.h"
#include "support/files.h"

namespace attnjit::cli {

InputFile::InputFile(std::string path, SpecFlags flags) : path_(std::move(path)), flags_(std::move(flags)) {
  std::string bytes = path_ == "-" ? detail::read_all(STDIN_FILENO, "standard input", detail::limits::bundle_bytes)
                                   : detail::read_file(path_, detail::limits::bundle_bytes);
  if (bytes.starts_with(detail::bundle_magic)) {
    bundle_ = detail::decode_bundle(std::move(bytes), path_);
  } else {
    spec_ = Spec::from_json(bytes);
  }
}

Spec InputFile::spec() const {
  if (!spec_) detail::refuse("{} is a bundle; this command takes a spec", path_);
  return *spec_;
}

}  // namespace attnjit::cli
