// From a config.json to a Model.
#include <algorithm>

#include "attnjit/model.h"
#include "spec/limits.h"
#include "spec/model/family.h"
#include "spec/model/unknown_keys.h"
#include "spec/names.h"
#include "spec/rope.h"
#include "support/files.h"
#include "support/text.h"

namespace attnjit {

using namespace detail;

namespace {

/// Types whose decoder is of another family, where `<model_type>_text` is not its name.
constexpr std::pair<std::string_view, std::string_view> implied_decoders[] = {
    {"llava", "llama"},          {"llava_next", "llama"}, {"mistral3", "mistral"}, {"mllama", "mllama_text_model"},
    {"kimi_k25", "deepseek_v3"}, {"step3p7", "step3p5"},  {"phi3_v", "phi3"},      {"mimo", "qwen2"},
};

Json decoder_of(const Json& root) {
  for (const std::string_view key : {"text_config", "language_config", "llm_config"}) {
    if (root[key]) return root[key];
  }
  return root;
}

const ModelFamily& family_of(const Json& root, const Json& decoder) {
  const Json type = decoder["model_type"] ? decoder["model_type"] : root["model_type"];
  if (!type) type.must_be("the name of a model family, such as \"llama\"");
  const std::string given = type.as<std::string>();
  const ModelFamily* family = find_family(given);
  if (family == nullptr) family = find_family(given + "_text");
  for (const auto& [wrapper, implied] : implied_decoders) {
    if (given == wrapper) family = find_family(implied);
  }
  if (family != nullptr) return *family;
  fail(ErrorCode::unsupported, "{} is {}, whose attention attnjit does not know; write a spec for it, or use {}",
       type.path(), quote(given), alternatives(family_names()));
}

/// Weights in any other type are served with bf16 activations.
DType dtype_of(const Json& root, const Json& decoder) {
  for (const Json& json : {decoder["dtype"], decoder["torch_dtype"], root["dtype"], root["torch_dtype"]}) {
    if (json.is_string()) return find_dtype(json.as<std::string>()) == DType::f16 ? DType::f16 : DType::bf16;
  }
  return DType::bf16;
}

/// PaliGemma, and ColPali, which is built on it. Their configs need not say so.
bool has_two_way_prefix(const Json& root) {
  const std::string type = root["model_type"].value_or(std::string());
  return type == "paligemma" || type == "colpali";
}

bool is_two_way(const Config& config) {
  const Json which = config["use_bidirectional_attention"];
  return !config["is_causal"].value_or(true) ||
         (which.is_string() ? which.as<std::string>() == "all" : which.value_or(false));
}

std::vector<LayerDraft> draft_layers(const ModelFamily& family, const Config& config, const Deployment& deployment) {
  std::vector<LayerDraft> drafts;
  for (int index = 0, layers = config.layers(); index < layers; ++index) {
    Mask& mask = drafts.emplace_back(family.draft_layer(config, index, deployment.max_positions)).spec.mask;
    if (!is_two_way(config)) continue;
    mask.causal = false;
    if (mask.window || mask.chunk) {
      fail(ErrorCode::unsupported,
           "the config asks for bidirectional attention in windows, whose width differs between implementations; write "
           "a spec for it, with mask.window_right");
    }
  }
  return drafts;
}

/// Q is projected into the latent's space, where the cached latent is the K and V of every head.
Spec absorbed_form(const LayerDraft& layer, int rope_dim) {
  Spec spec = layer.spec;
  spec.kv_heads = 1;
  spec.head_dim = *layer.latent_dim + rope_dim;
  spec.v_head_dim = *layer.latent_dim;
  spec.shared_kv = true;
  if (spec.position_encoding.type == PositionType::rope) spec.position_encoding.offset = *layer.latent_dim;
  return spec;
}

void add_note(std::vector<std::string>& notes, const std::string& note) {
  if (std::ranges::count(notes, note) == 0) notes.push_back(note);
}

}  // namespace

Model Model::from_json(std::string_view text, const Deployment& deployment) {
  const Json root = Json::parse(text, "the config", Json::Dialect::python);
  const Json decoder = decoder_of(root);
  const ModelFamily& family = family_of(root, decoder);
  const Config config(decoder, family.defaults());
  std::vector<LayerDraft> drafts = draft_layers(family, config, deployment);

  Model model;
  model.type_ = family.model_type;
  if (has_two_way_prefix(root)) {
    model.notes_.emplace_back(
        "the image and the prompt are a prefix whose tokens all see each other; the specs are causal, so prefill it "
        "with \"mask\": \"none\"");
  } else if (root["vision_config"]) {
    model.notes_.emplace_back("the specs are those of the text decoder, and treat image tokens as causal");
  }
  bool length_matters = false;
  for (LayerDraft& draft : drafts) {
    draft.spec.dtype = dtype_of(root, decoder);
    Layer& layer = model.layers_.emplace_back(Layer{draft.kind, {}, {}});
    if (!draft.attends()) continue;
    Deployment settings = deployment;
    if (depends_on_length(draft.spec.position_encoding)) {
      length_matters = true;
    } else {
      settings.max_positions.reset();
    }
    try {
      layer.spec = settings.apply(draft.spec);
      if (draft.latent_dim) layer.absorbed = settings.apply(absorbed_form(draft, config.count("qk_rope_head_dim")));
    } catch (const Error& error) {
      fail(error.code(), "layer {} of this {} model: {}", draft.index, model.type_, error.what());
    }
    for (const std::string& note : draft.notes) add_note(model.notes_, note);
    if (draft.spec.position_encoding.type == PositionType::alibi && deployment.tensor_parallel > 1) {
      add_note(model.notes_, "default ALiBi slopes are wrong for a shard; pass its part of the whole model's");
    }
  }
  for (const std::string& note : review_unknown_keys(config, drafts)) model.notes_.push_back(note);
  if (deployment.max_positions && !length_matters) {
    refuse(
        "max_positions is {}, but only dynamic and longrope scaling use it, and this model has neither; leave it out",
        *deployment.max_positions);
  }
  if (length_matters && !deployment.max_positions) {
    model.notes_.emplace_back(
        "the RoPE frequencies are those of the original context; give max_positions to serve a longer one");
  }
  return model;
}

Model Model::open(const std::filesystem::path& path, const Deployment& deployment) {
  std::error_code ignored;
  const bool folder = std::filesystem::is_directory(path, ignored);
  return from_json(read_file(folder ? path / "config.json" : path, limits::config_bytes), deployment);
}

}  // namespace attnjit
