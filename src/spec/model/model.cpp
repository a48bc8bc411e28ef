#include "attnjit/model.h"

#include <algorithm>

#include "spec/limits.h"
#include "spec/model/config.h"
#include "spec/names.h"
#include "spec/rope.h"
#include "spec/traits.h"
#include "support/files.h"
#include "support/formatted.h"
#include "support/text.h"

namespace attnjit {

using namespace detail;

namespace {

/// The text decoders that multimodal models imply, where `<model_type>_text` is not its name.
constexpr std::pair<std::string_view, std::string_view> implied_decoders[] = {
    {"llava", "llama"},          {"llava_next", "llama"}, {"mistral3", "mistral"}, {"mllama", "mllama_text_model"},
    {"kimi_k25", "deepseek_v3"},
};

const Family& family_of(const Json& root, const Json& decoder) {
  const Json type = decoder["model_type"] ? decoder["model_type"] : root["model_type"];
  if (!type) type.must_be("the name of a model family, such as \"llama\"");
  const std::string given = type.as<std::string>();
  const Family* family = find_family(given);
  if (family == nullptr) family = find_family(given + "_text");
  for (const auto& [wrapper, implied] : implied_decoders) {
    if (given == wrapper) family = find_family(implied);
  }
  if (family != nullptr) return *family;
  fail(ErrorCode::unsupported, "{} is {}, whose attention attnjit does not know; write a spec for it, or use {}",
       type.path(), quote(given), alternatives(family_names()));
}

Json defaults_of(const Family& family) {
  const auto [hidden, layers, heads, positions] = family.sizes;
  return Json::parse(
      formatted(R"({{"hidden_size": {}, "num_hidden_layers": {}, "num_attention_heads": {},)"
                R"( "max_position_embeddings": {}{}{}}})",
                hidden, layers, heads, positions, family.other_defaults.empty() ? "" : ", ", family.other_defaults),
      "the family's defaults");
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

void check_decoder(const Config& config) {
  if (config.flag("use_bidirectional_attention") || !config["is_causal"].value_or(true)) {
    fail(ErrorCode::unsupported,
         "the config asks for bidirectional attention; only causal decoders are imported, so write a spec for it");
  }
  const int layers = config.count("num_hidden_layers");
  if (layers > limits::model_layers) config["num_hidden_layers"].must_be(formatted("at most {}", limits::model_layers));
}

LayerDraft draft_layer(const Family& family, const Config& config, int index, DType dtype) {
  LayerDraft layer{.index = index};
  Spec& spec = layer.spec;
  spec.heads = config.count("num_attention_heads");
  spec.kv_heads = config["num_key_value_heads"].value_or(spec.heads);
  // Latent models may say 0, and work it out from other keys.
  spec.head_dim =
      config["head_dim"].value_or(0) != 0 ? config.count("head_dim") : config.count("hidden_size") / spec.heads;
  spec.dtype = dtype;
  family.rule(config, layer);
  return layer;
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

/// For an engine that normalises and rotates Q and K itself, as vLLM does. Attention is the same.
Spec plain_write(Spec spec) {
  if (rotates_on_write(spec)) spec.position_encoding = {};
  spec.append = {.input_dtype = spec.append.input_dtype};
  return spec.resolved();
}

/// For prefill over keys that were just expanded from latents: causal for new tokens, and unmasked for cached ones.
Spec contiguous(const Spec& spec, bool causal) {
  Spec form = Deployment{.page_size = 0}.apply(spec);
  form.mask = {.causal = causal};
  return form.resolved();
}

/// Long prompts over an e4m3 cache are faster with quantised queries.
Spec with_fp8_queries(Spec spec) {
  spec.dtype = DType::fp8_e4m3;
  return spec.resolved();
}

template <class T>
void add_once(std::vector<T>& list, const T& value) {
  if (std::ranges::find(list, value) == list.end()) list.push_back(value);
}

}  // namespace

Model Model::from_json(std::string_view text, const Deployment& deployment) {
  const Json root = Json::parse(text, "the config", Json::Dialect::python);
  const Json decoder = root["text_config"] ? root["text_config"] : root;
  const Family& family = family_of(root, decoder);
  const Config config(decoder, defaults_of(family));
  check_decoder(config);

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
  for (int index = 0; index < config.count("num_hidden_layers"); ++index) {
    const LayerDraft draft = draft_layer(family, config, index, dtype_of(root, decoder));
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
      fail(error.code(), "layer {} of this {} model: {}", index, model.type_, error.what());
    }
    for (const std::string& note : draft.notes) add_once(model.notes_, note);
    if (draft.spec.position_encoding.type == PositionType::alibi && deployment.tensor_parallel > 1) {
      add_once<std::string>(model.notes_,
                            "default ALiBi slopes are wrong for a shard; pass its part of the whole model's");
    }
  }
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
  return from_json(read_file(folder ? path / "config.json" : path, limits::spec_bytes), deployment);
}

const Model::Layer& Model::at(int index) const {
  if (index < 0 || index >= layers())
    refuse("layer is {}; this {} model has layers 0 to {}", index, type_, layers() - 1);
  return layers_[index];
}

bool Model::has_attention(int index) const { return at(index).spec.has_value(); }

bool Model::latent() const {
  return std::ranges::any_of(layers_, [](const Layer& layer) { return layer.absorbed.has_value(); });
}

Spec Model::layer(int index) const {
  if (has_attention(index)) return *at(index).spec;
  const auto first = std::ranges::find_if(layers_, [](const Layer& other) { return other.spec.has_value(); });
  fail(ErrorCode::unsupported, "layer {} of this {} model is {}, not softmax self-attention; {}", index, type_,
       quote(at(index).kind),
       first == layers_.end() ? "no layer is" : formatted("layer {} is the first that is", first - layers_.begin()));
}

Spec Model::absorbed(int index) const {
  layer(index);  // Refuses a layer with no attention.
  if (!at(index).absorbed) refuse("this {} model has no latent attention, so it has no absorbed form", type_);
  return *at(index).absorbed;
}

std::vector<ModelPart> Model::parts(std::optional<int> index) const {
  using enum Operation;
  std::vector<ModelPart> parts;
  const auto add = [&](const Spec& spec, std::initializer_list<Operation> operations) {
    for (const Operation operation : operations) add_once(parts, {spec, operation});
  };
  for (int i = 0; i < layers(); ++i) {
    if (!has_attention(i) || i != index.value_or(i)) continue;
    if (latent()) {
      // mla_expand does not quantise, so prefill over a quantised latent cache may well run in 16 bits.
      const Spec expanded = layer(i);
      const Spec wide = Deployment{.dtype = expanded.out_dtype, .kv_dtype = expanded.out_dtype}.apply(expanded);
      add(wide, {attention, check, mla_expand, merge});
      for (const bool causal : {true, false}) add(contiguous(wide, causal), {attention});
      if (expanded.kv_dtype != expanded.out_dtype) add(expanded, {attention, check, append, merge});
      add(absorbed(i), {attention, check, mla_append, mla_gather, merge});
      add(plain_write(absorbed(i)), {mla_append});
    } else {
      add(layer(i), {attention, check, append, merge});
      add(plain_write(layer(i)), {append});
      if (layer(i).kv_dtype == DType::fp8_e4m3) add(with_fp8_queries(layer(i)), {attention});
    }
  }
  if (parts.empty()) layer(index.value_or(0));  // Says why.
  return parts;
}

}  // namespace attnjit
