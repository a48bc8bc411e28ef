#include <cmath>

#include "spec/checks.h"
#include "spec/limits.h"
#include "spec/rope.h"
#include "support/formatted.h"

namespace attnjit::detail {
namespace {

std::string scaling_field(std::string_view key) { return formatted("position_encoding.scaling.{}", key); }

/// Each type of scaling needs some keys, may take others, and refuses the rest.
void check_scaling_keys(const RopeScaling& scaling) {
  struct Key {
    std::string_view name;
    bool given;
    bool needed;
    bool optional;
  };
  const bool linear = scaling.rope_type == RopeType::linear;
  const bool llama3 = scaling.rope_type == RopeType::llama3;
  const bool yarn = scaling.rope_type == RopeType::yarn;
  const bool longrope = scaling.rope_type == RopeType::longrope;
  const bool proportional = scaling.rope_type == RopeType::proportional;
  const Key keys[] = {
      {"factor", scaling.factor.has_value(), !longrope && !proportional, true},
      {"original_max_position_embeddings", scaling.original_max_position_embeddings.has_value(),
       !linear && !proportional, false},
      {"attention_factor", scaling.attention_factor.value_or(1) != 1, false, yarn || longrope},
      {"low_freq_factor", scaling.low_freq_factor.has_value(), llama3, false},
      {"high_freq_factor", scaling.high_freq_factor.has_value(), llama3, false},
      {"beta_fast", scaling.beta_fast.has_value(), false, yarn},
      {"beta_slow", scaling.beta_slow.has_value(), false, yarn},
      {"mscale", scaling.mscale.has_value(), yarn && scaling.mscale_all_dim, yarn},
      {"mscale_all_dim", scaling.mscale_all_dim.has_value(), yarn && scaling.mscale, yarn},
      {"truncate", scaling.truncate.has_value(), false, yarn},
      {"short_factor", !scaling.short_factor.empty(), longrope, false},
      {"long_factor", !scaling.long_factor.empty(), longrope, false},
      {"partial_rotary_factor", scaling.partial_rotary_factor.has_value(), proportional, false},
  };
  const std::string_view type = name_in(rope_type_names, scaling.rope_type);
  for (const Key& key : keys) {
    if (key.needed && !key.given) reject("{} is missing; this {} scaling needs it", scaling_field(key.name), type);
    if (key.given && !key.needed && !key.optional) {
      reject("{} is set, but {} scaling does not use it; leave it out", scaling_field(key.name), type);
    }
  }
}

void check_scaling_values(const RopeScaling& scaling, int dim) {
  const auto check = [](std::string_view key, std::optional<double> value) {
    if (value) check_range(scaling_field(key), *value, 1e-6, 1e6);
  };
  check("factor", scaling.factor);
  check("attention_factor", scaling.attention_factor);
  check("low_freq_factor", scaling.low_freq_factor);
  check("high_freq_factor", scaling.high_freq_factor);
  check("beta_fast", scaling.beta_fast);
  check("beta_slow", scaling.beta_slow);
  check("mscale", scaling.mscale);
  check("mscale_all_dim", scaling.mscale_all_dim);
  if (const auto part = scaling.partial_rotary_factor)
    check_range(scaling_field("partial_rotary_factor"), *part, 0.0, 1.0);
  if (const auto context = scaling.original_max_position_embeddings) {
    check_range(scaling_field("original_max_position_embeddings"), *context, 2, limits::kv_len);
  }
  if (scaling.high_freq_factor < scaling.low_freq_factor) {
    reject("{} is {}; it must be at least low_freq_factor, which is {}", scaling_field("high_freq_factor"),
           *scaling.high_freq_factor, *scaling.low_freq_factor);
  }
  if (scaling.beta_fast < scaling.beta_slow) {
    reject("{} is {}; it must be at least beta_slow, which is {}", scaling_field("beta_fast"), *scaling.beta_fast,
           *scaling.beta_slow);
  }
  if (scaling.rope_type == RopeType::dynamic && dim < 4) {
    reject("position_encoding.dim is {}; with dynamic scaling it must be at least 4", dim);
  }
  if (scaling.rope_type != RopeType::longrope) return;
  for (const auto& [key, factors] :
       {std::pair{"short_factor", &scaling.short_factor}, {"long_factor", &scaling.long_factor}}) {
    if (std::ssize(*factors) != dim / 2) {
      reject("{} has {} entries; it must have {}, half the RoPE dim", scaling_field(key), factors->size(), dim / 2);
    }
    for (const double factor : *factors) check(key, factor);
  }
}

double default_attention_factor(const RopeScaling& scaling, std::optional<int> max_positions) {
  if (scaling.rope_type == RopeType::yarn) {
    if (!scaling.mscale) return yarn_magnitude(*scaling.factor, 1);
    return yarn_magnitude(*scaling.factor, *scaling.mscale) / yarn_magnitude(*scaling.factor, *scaling.mscale_all_dim);
  }
  if (scaling.rope_type == RopeType::longrope) {
    const double context = *scaling.original_max_position_embeddings;
    const double factor = scaling.factor.value_or(*max_positions / context);
    return factor <= 1 ? 1 : std::sqrt(1 + std::log(factor) / std::log(context));
  }
  return 1;
}

void resolve_scaling(PositionEncoding& rope) {
  RopeScaling& scaling = *rope.scaling;
  check_enum(scaling_field("rope_type"), scaling.rope_type, rope_type_names);
  check_scaling_keys(scaling);
  if (scaling.rope_type == RopeType::yarn) {
    scaling.beta_fast = scaling.beta_fast.value_or(32);
    scaling.beta_slow = scaling.beta_slow.value_or(1);
    scaling.truncate = scaling.truncate.value_or(true);
  }
  if (scaling.rope_type == RopeType::proportional) scaling.factor = scaling.factor.value_or(1);
  check_scaling_values(scaling, *rope.dim);
  if (depends_on_length(rope) && !rope.max_positions) rope.max_positions = scaling.original_max_position_embeddings;
  if (!scaling.attention_factor) {
    scaling.attention_factor = default_attention_factor(scaling, rope.max_positions);
    check_range(scaling_field("attention_factor"), *scaling.attention_factor, 1e-6, 1e6);
  }
}

}  // namespace

void resolve_position_encoding(PositionEncoding& encoding, int head_dim) {
  check_enum("position_encoding.type", encoding.type, position_names);
  if (encoding.type != PositionType::rope) {
    if (encoding == PositionEncoding{.type = encoding.type}) return;
    reject("position_encoding.type is {}, but a field that belongs to RoPE is set; leave it out, or make the type rope",
           name_in(position_names, encoding.type));
  }
  if (!(encoding.theta > 1 && encoding.theta <= 1e20)) {
    reject("position_encoding.theta is {}; it must be above 1 and at most 1e20", encoding.theta);
  }
  const int dim = *(encoding.dim = encoding.dim.value_or(head_dim));
  if (dim < 2 || dim > head_dim || dim % 2 != 0) {
    reject("position_encoding.dim is {}; it must be an even number from 2 to head_dim, which is {}", dim, head_dim);
  }
  if (encoding.offset < 0 || encoding.offset > head_dim - dim) {
    reject("position_encoding.offset is {}; with a dim of {} and a head_dim of {} it must be from 0 to {}",
           encoding.offset, dim, head_dim, head_dim - dim);
  }
  check_enum("position_encoding.pairing", encoding.pairing, pairing_names);
  check_enum("position_encoding.apply", encoding.apply, apply_names);
  if (encoding.max_positions) {
    check_range("position_encoding.max_positions", *encoding.max_positions, 1, limits::kv_len);
    if (!depends_on_length(encoding)) {
      reject("position_encoding.max_positions is {}, but only dynamic and longrope scaling use it; leave it out",
             *encoding.max_positions);
    }
  }
  if (encoding.scaling) resolve_scaling(encoding);
}

}  // namespace attnjit::detail
