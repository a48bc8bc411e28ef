#include "cli/input_file.h"

#include <fcntl.h>
#include <unistd.h>

#include "jit/bundle_format.h"
#include "spec/json.h"
#include "spec/limits.h"
#include "support/fail.h"
#include "support/files.h"

namespace attnjit::cli {
namespace {

using namespace detail;

/// Only a bundle may be large, so anything else is refused before it is read.
std::string read_input(int descriptor, const std::string& name) {
  std::string start(bundle_magic.size(), '\0');
  const bool bundle = ::pread(descriptor, start.data(), start.size(), 0) > 0 && start == bundle_magic;
  return read_all(descriptor, name, bundle ? limits::bundle_bytes : limits::config_bytes);
}

Deployment deployment_of(const SpecFlags& flags) {
  const auto dtype = [](const std::string& text) {
    return text.empty() ? std::nullopt : std::optional(parse_dtype(text));
  };
  return {.page_size = flags.page_size,
          .dtype = dtype(flags.dtype),
          .kv_dtype = dtype(flags.kv_dtype),
          .tensor_parallel = flags.tensor_parallel.value_or(1),
          .max_positions = flags.max_positions};
}

bool is_config(const std::string& text) {
  const Json json = Json::parse(text, "the file", Json::Dialect::python);
  return json["model_type"] || json["architectures"] || json["text_config"] || json["language_config"];
}

/// The folder that ATTNJIT_DUMP names is easily taken for one of the dumps in it.
void check_is_not_all_dumps(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::exists(spec_file(path), ignored)) return;
  for (const auto& entry : std::filesystem::directory_iterator(path, ignored)) {
    if (dumped_call(entry.path()).empty()) continue;
    refuse("{} has a folder for each dumped call; name one, such as {}", path, entry.path().string());
  }
}

}  // namespace

InputFile::InputFile(const std::string& path, SpecFlags flags) : name_(spec_file(path)), flags_(std::move(flags)) {
  check_is_not_all_dumps(path);
  const Descriptor file(path == "-" ? ::dup(STDIN_FILENO) : ::open(name_.c_str(), O_RDONLY | O_CLOEXEC));
  if (path == "-") name_ = "standard input";
  if (!file) refuse("cannot read {}: {}", name_, std::generic_category().message(errno));

  std::string bytes = read_input(file.get(), name_);
  if (bytes.starts_with(bundle_magic)) {
    if (flags_ != SpecFlags{})
      refuse("{} is a bundle, whose specs are fixed; leave out the flags that choose or change a spec", name_);
    bundle_ = decode_bundle(std::move(bytes), name_);
    return;
  }
  try {
    read_json(bytes);
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", name_, error.what());
  }
}

void InputFile::read_json(const std::string& text) {
  if (is_config(text)) {
    model_ = Model::from_json(text, deployment_of(flags_));
    for (const std::string& note : model_->notes()) fmt::print(stderr, "attnjit: note: {}\n", note);
    return;
  }
  if (flags_.layer || flags_.absorbed) refuse("this is a spec; --layer and --absorbed are for a model's config.json");
  spec_ = deployment_of(flags_).apply(Spec::from_json(text));
}

Spec InputFile::spec() const {
  if (bundle_) refuse("{} is a bundle; this command takes a spec or a model's config.json", name_);
  if (spec_) return *spec_;
  const auto form = [&](int layer) { return flags_.absorbed ? model_->absorbed(layer) : model_->layer(layer); };
  if (flags_.layer) return form(*flags_.layer);

  int first = 0;
  while (first + 1 < model_->layers() && !model_->has_attention(first)) ++first;
  Spec spec = form(first);
  for (int layer = 0; layer < model_->layers(); ++layer) {
    if (model_->has_attention(layer) && form(layer) == spec) continue;
    fmt::print(stderr, "attnjit: note: this is layer {}, and layer {} differs; --layer chooses\n", first, layer);
    break;
  }
  return spec;
}

std::vector<ModelPart> InputFile::parts() const {
  if (!model_) return {{spec(), Operation::attention}};
  std::vector<ModelPart> parts = model_->parts(flags_.layer);
  if (flags_.absorbed) {
    if (!model_->latent()) model_->absorbed(flags_.layer.value_or(0));  // Says why not.
    std::erase_if(parts, [](const ModelPart& part) { return !part.spec.shared_kv; });
  }
  return parts;
}

}  // namespace attnjit::cli
