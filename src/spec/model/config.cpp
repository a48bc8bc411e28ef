#include "spec/model/config.h"

#include "spec/limits.h"
#include "support/formatted.h"

namespace attnjit::detail {
namespace {

constexpr std::pair<std::string_view, std::string_view> older_names[] = {
    {"hidden_size", "n_embd"},
    {"hidden_size", "n_embed"},
    {"num_hidden_layers", "n_layer"},
    {"num_attention_heads", "n_head"},
    {"max_position_embeddings", "n_positions"},
    {"partial_rotary_factor", "rotary_pct"},
    {"rope_theta", "rotary_emb_base"},
};

}  // namespace

Json Config::operator[](std::string_view key) const {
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

}  // namespace attnjit::detail
