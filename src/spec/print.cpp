// Spec to JSON: one line for each key of the spec, in the order of the manual.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "attnjit/spec.h"
#include "spec/json.h"
#include "spec/names.h"
#include "support/formatted.h"

namespace attnjit {
namespace detail {
namespace {

class Object {
 public:
  template <class T>
  Object& add(std::string_view key, const T& value) {
    members_.push_back(formatted("{}: {}", json_string(key), print(value)));
    return *this;
  }

  template <class T>
  Object& add_if_set(std::string_view key, const std::optional<T>& value) {
    return value ? add(key, *value) : *this;
  }

  std::string on_lines() const { return formatted("{{\n  {}\n}}", fmt::join(members_, ",\n  ")); }

 private:
  static std::string print(const Object& object) { return formatted("{{{}}}", fmt::join(object.members_, ", ")); }
  static std::string print(std::string_view text) { return json_string(text); }
  static std::string print(DType dtype) { return json_string(name(dtype)); }
  static std::string print(bool value) { return value ? "true" : "false"; }
  static std::string print(int value) { return fmt::to_string(value); }

  /// The shortest text that reads back as the same double, with a point so that other readers keep it real.
  static std::string print(double value) {
    const std::string text = formatted("{}", value);
    return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
  }

  template <class T>
  static std::string print(const std::optional<T>& value) {
    return value ? print(*value) : "null";
  }

  template <class T>
  static std::string print(const std::vector<T>& values) {
    return formatted("[{}]", fmt::join(values, ", "));
  }

  std::vector<std::string> members_;
};

Object mask_object(const Mask& mask) {
  Object object;
  object.add("causal", mask.causal).add("window", mask.window);
  object.add("sink_tokens", mask.sink_tokens).add("chunk", mask.chunk);
  if (mask.custom == CustomMask::tail) return object.add("custom", "tail"sv);
  return object.add("custom", mask.custom == CustomMask::full);
}

Object scaling_object(const RopeScaling& scaling) {
  Object object;
  object.add("rope_type", name_in(rope_type_names, scaling.rope_type))
      .add_if_set("factor", scaling.factor)
      .add_if_set("original_max_position_embeddings", scaling.original_max_position_embeddings)
      .add_if_set("attention_factor", scaling.attention_factor)
      .add_if_set("low_freq_factor", scaling.low_freq_factor)
      .add_if_set("high_freq_factor", scaling.high_freq_factor)
      .add_if_set("beta_fast", scaling.beta_fast)
      .add_if_set("beta_slow", scaling.beta_slow)
      .add_if_set("mscale", scaling.mscale)
      .add_if_set("mscale_all_dim", scaling.mscale_all_dim)
      .add_if_set("truncate", scaling.truncate);
  if (scaling.rope_type != RopeType::longrope) return object;
  return object.add("short_factor", scaling.short_factor).add("long_factor", scaling.long_factor);
}

Object position_object(const PositionEncoding& encoding) {
  Object object;
  object.add("type", name_in(position_names, encoding.type));
  if (encoding.type != PositionType::rope) return object;
  return object.add("theta", encoding.theta)
      .add("dim", encoding.dim)
      .add("offset", encoding.offset)
      .add("pairing", name_in(pairing_names, encoding.pairing))
      .add("apply", name_in(apply_names, encoding.apply))
      .add("scaling", encoding.scaling ? std::optional(scaling_object(*encoding.scaling)) : std::nullopt)
      .add("max_positions", encoding.max_positions);
}

Object append_object(const AppendOptions& append) {
  return Object()
      .add("bias", append.bias)
      .add("qk_norm", append.qk_norm ? std::optional(Object().add("eps", append.qk_norm->eps)) : std::nullopt)
      .add("angles", name_in(angles_names, append.angles))
      .add("mrope_sections", append.mrope_sections.empty() ? std::nullopt : std::optional(append.mrope_sections))
      .add("input_dtype", append.input_dtype);
}

std::optional<std::string_view> hook(std::string_view code) {
  return code.empty() ? std::nullopt : std::optional(code);
}

}  // namespace
}  // namespace detail

std::string Spec::to_json() const {
  const Spec spec = resolved();
  detail::Object hook_tensors;
  for (const HookTensor& tensor : spec.tensors) hook_tensors.add(tensor.name, tensor.dtype);
  return detail::Object()
      .add("heads", spec.heads)
      .add("kv_heads", spec.kv_heads)
      .add("head_dim", spec.head_dim)
      .add("v_head_dim", spec.v_head_dim)
      .add("dtype", spec.dtype)
      .add("kv_dtype", spec.kv_dtype)
      .add("out_dtype", spec.out_dtype)
      .add("page_size", spec.page_size)
      .add("mask", detail::mask_object(spec.mask))
      .add("scale", spec.scale)
      .add("softcap", spec.softcap)
      .add("sinks", spec.sinks)
      .add("position_encoding", detail::position_object(spec.position_encoding))
      .add("shared_kv", spec.shared_kv)
      .add("score_mod", detail::hook(spec.score_mod))
      .add("mask_mod", detail::hook(spec.mask_mod))
      .add("tensors", hook_tensors)
      .add("append", detail::append_object(spec.append))
      .add("batch_invariant", spec.batch_invariant)
      .on_lines();
}

}  // namespace attnjit
