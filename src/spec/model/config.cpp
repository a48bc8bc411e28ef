#include "spec/model/config.h"

#include "spec/limits.h"
#include "spec/names.h"
#include "support/formatted.h"

namespace attnjit::detail {
namespace {

constexpr std::pair<std::string_view, std::string_view> older_names[] = {
    {"hidden_size", "n_embd"},
    {"hidden_size", "n_embed"},
    {"hidden_size", "d_model"},
    {"num_hidden_layers", "n_layer"},
    {"num_hidden_layers", "n_layers"},
    {"num_hidden_layers", "num_layers"},
    {"num_attention_heads", "n_head"},
    {"num_attention_heads", "n_heads"},
    {"num_key_value_heads", "num_attention_groups"},
    {"head_dim", "attention_head_dim"},
    {"layer_types", "layers_block_type"},
    {"max_position_embeddings", "n_positions"},
    {"max_position_embeddings", "max_seq_len"},
    {"partial_rotary_factor", "rotary_pct"},
    {"rope_theta", "rotary_emb_base"},
};

}  // namespace

Config Config::of_layer(int index) const {
  Config config = *this;
  const Json all = file_["per_layer_config"];
  for (int digits = 1; digits <= 4; ++digits) {  // transformers pads the numbers with zeros.
    if (Json own = all[formatted("{:0{}}", index, digits)]) config.of_layer_ = std::move(own);
  }
  return config;
}

Json Config::operator[](std::string_view key) const {
  if (of_layer_ && (*of_layer_)[key].present()) return (*of_layer_)[key];
  if (file_[key].present()) return file_[key];
  for (const auto& [name, older] : older_names) {
    if (name == key && file_[older].present()) return file_[older];
  }
  return defaults_[key].present() ? defaults_[key] : file_[key];
}

int Config::count(std::string_view key) const {
  const Json json = (*this)[key];
  const int value = json.as<int>();
  if (value < 1 || value > limits::kv_len) json.must_be(formatted("from 1 to {}", limits::kv_len));
  return value;
}

int Config::layers() const {
  const auto within_limit = [](const Json& source, std::size_t layers) {
    if (layers < 1 || layers > limits::model_layers) {
      reject("{} gives {} layers; there must be at least 1 and at most {}", source.path(), layers,
             limits::model_layers);
    }
    return static_cast<int>(layers);
  };
  if (!defaults_["hybrid_override_pattern"])
    return within_limit((*this)["num_hidden_layers"], count("num_hidden_layers"));
  const Json types = (*this)["layer_types"], pattern = (*this)["hybrid_override_pattern"];
  return types ? within_limit(types, types.size()) : within_limit(pattern, pattern.as<std::string>().size());
}

}  // namespace attnjit::detail
