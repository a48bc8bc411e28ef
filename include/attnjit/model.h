#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "attnjit/export.h"
#include "attnjit/plan.h"
#include "attnjit/spec.h"

namespace attnjit {

/// What the engine decides, and a model's config does not.
struct Deployment {
  std::optional<int> page_size{};
  std::optional<DType> dtype{};  ///< Default: the config's if that is f16, else bf16.
  std::optional<DType> kv_dtype{};
  /// Divides the heads among this many GPUs. With fewer KV heads than GPUs, each GPU holds one.
  int tensor_parallel = 1;
  /// The longest context served. It fixes `dynamic` and `longrope` frequencies, and is refused for other models.
  std::optional<int> max_positions{};

  /// The spec with these settings, resolved. Dtypes that were those of `dtype` follow it.
  ATTNJIT_API Spec apply(const Spec& spec) const;
};

/// Something to plan.
struct ModelPart {
  Spec spec;
  Operation operation = Operation::attention;

  bool operator==(const ModelPart&) const = default;
};

/// The attention layers of a Hugging Face model, as transformers builds them. docs/models.md lists the families.
class ATTNJIT_API Model {
 public:
  /// Reads the text of a config.json. An unknown architecture is `unsupported`.
  static Model from_json(std::string_view text, const Deployment& deployment = {});
  /// Reads a config.json, or the one in a folder.
  static Model open(const std::filesystem::path& path, const Deployment& deployment = {});

  /// The config's `model_type`; for a multimodal model, that of its text decoder.
  const std::string& type() const { return type_; }
  int layers() const { return static_cast<int>(layers_.size()); }
  /// False for a layer with no softmax self-attention, which `layer` refuses.
  bool has_attention(int index) const;
  /// Whether this is an MLA model, whose layers also have an absorbed form.
  bool latent() const;

  /// For MLA, the expanded form that prefill uses.
  Spec layer(int index) const;
  /// The form of an MLA layer that reads the latent cache directly, for decode.
  Spec absorbed(int index) const;

  /// Each distinct spec, with every operation that serving it can need: for one layer, or for all.
  std::vector<ModelPart> parts(std::optional<int> index = {}) const;
  /// Steps of the model's attention that no spec holds, so that the engine must do them itself.
  const std::vector<std::string>& notes() const { return notes_; }

 private:
  struct Layer {
    std::string kind;  ///< What a layer with no spec is instead.
    std::optional<Spec> spec;
    std::optional<Spec> absorbed;
  };

  Model() = default;
  const Layer& at(int index) const;

  std::string type_;
  std::vector<Layer> layers_;
  std::vector<std::string> notes_;
};

}  // namespace attnjit
