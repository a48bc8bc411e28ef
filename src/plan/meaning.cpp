#include "plan/meaning.h"

#include <fmt/ranges.h>

#include <cmath>

#include "codegen/layout.h"
#include "plan/wording.h"
#include "spec/traits.h"
#include "support/formatted.h"
#include "support/text.h"

namespace attnjit::detail {
namespace {

/// Rows under labels. The first of a label's rows shows it.
class Table {
 public:
  void add(std::string_view label, const std::string& text) {
    for (const std::string_view line : split(text, '\n')) {  // A hook may have several.
      add_wrapped(lines_, formatted("  {:<9}", label == label_ ? "" : label), formatted("{:13}", ""),
                  split(trim(line), ' '));
      label_ = label;
    }
  }
  void add(std::string_view label, const std::vector<std::string>& texts) {
    for (const std::string& text : texts) add(label, text);
  }

  /// Numbers them, if there are several.
  void add_steps(std::string_view label, const std::vector<std::string>& steps) {
    for (std::size_t n = 0; n < steps.size(); ++n)
      add(label, steps.size() == 1 ? steps[n] : formatted("{}. {}", n + 1, steps[n]));
  }

  std::string text() const { return formatted("{}\n", fmt::join(lines_, "\n")); }

 private:
  Lines lines_;
  std::string_view label_;
};

void add_queries(Table& table, const Spec& spec) {
  table.add("queries", "Key j stands at position j, from 0, and query i at p = kv_len - q_len + i.");
  table.add("queries", "So the queries are a request's last tokens (bottom-right alignment), and kv_len counts them.");
  if (!uses_positions(spec)) return;
  table.add("queries",
            formatted("q_positions, if given, replaces p{}.", spec.mask.causal ? " except in the causal rule" : ""));
}

void add_keys(Table& table, const Spec& spec) {
  std::vector<std::string> rules = built_in_rules(spec.mask);
  if (spec.select) rules.push_back(list_rule(spec));
  if (spec.mask.custom == CustomMask::full) {
    rules.emplace_back("bit i * kv_len + j of the request's mask_bits is 1, counting from each byte's low bit");
  } else if (spec.mask.custom == CustomMask::tail) {
    rules.emplace_back(
        "j is before the last q_len keys, or is the c-th of them and bit i * q_len + c of the request's mask_bits is "
        "1, counting from each byte's low bit");
  }
  if (!spec.mask_mod.empty()) rules.push_back("mask_mod is true: " + spec.mask_mod);
  if (rules.empty()) return table.add("keys", "A query sees every key of its request, later ones too.");
  table.add("keys",
            formatted("{}A query sees key j of its request if{}:", spec.mask.causal ? "" : "There is no causal rule. ",
                      rules.size() > 1 ? " all of these hold" : ""));
  for (const std::string& rule : rules) table.add("keys", "- " + rule);
}

std::string alibi_step(int heads) {
  return formatted(
      "z = z - slope[h] * |p - j|, where the slopes are alibi_slopes if given, and otherwise those of the ALiBi paper "
      "for {} heads; a share of a model's heads needs its own",
      heads);
}

void add_logits(Table& table, const Spec& spec) {
  const bool is_usual = static_cast<float>(*spec.scale) == static_cast<float>(1 / std::sqrt(spec.head_dim));
  std::vector<std::string> steps{formatted("z = {:.8g} * dot(q, k), over {} channels; the scale is {}1 / sqrt({})",
                                           *spec.scale, spec.head_dim, is_usual ? "" : "not ", spec.head_dim)};
  if (spec.softcap) steps.push_back(formatted("z = {0} * tanh(z / {0})", *spec.softcap));
  if (has_alibi(spec)) steps.push_back(alibi_step(spec.heads));
  if (spec.bias) {
    steps.push_back(formatted("z = z + bias[request, h, i, j], which is {} and is not scaled; -inf hides the key",
                              name(*spec.bias)));
  }
  if (!spec.score_mod.empty()) steps.push_back("z = score_mod, with z as score: " + spec.score_mod);
  table.add_steps("logits", steps);
}

void add_hook_inputs(Table& table, const Spec& spec) {
  if (!has_hooks(spec)) return;
  std::vector<std::string> inputs{"q_pos is p", "kv_pos is j", "head is the query head"};
  for (const HookTensor& tensor : spec.tensors) {
    inputs.push_back(formatted("{} is {} of {}", tensor.name,
                               tensor.rank == 0 ? "a flat array" : formatted("a rank-{} tensor", tensor.rank),
                               name(tensor.dtype)));
  }
  for (const HookScalar& scalar : spec.scalars)
    inputs.push_back(formatted("{} is one {}", scalar.name, name(scalar.dtype)));
  table.add("hooks", formatted("{}.", fmt::join(inputs, "; ")));
}

void add_result(Table& table, const Spec& spec) {
  table.add("result", formatted("total = sum(exp(z)){}, over the keys that the query sees.",
                                spec.sinks ? " + exp(sinks[h])" : ""));
  table.add("result",
            formatted("out = sum(exp(z) * v) / total, as {} channels of {}.", *spec.v_head_dim, name(*spec.out_dtype)));
  if (spec.sinks)
    table.add("result", "A sink is a logit as it is given, with no scale or other step, and has no value.");
  table.add("result",
            formatted("lse = ln(total), not log2. A query that sees no key gets an out of 0 and an lse of {}.",
                      spec.sinks ? "sinks[h]" : "-inf"));
  if (spec.batch_invariant) table.add("result", "A request's bits do not depend on the rest of its batch.");
}

void add_attention(Table& table, const Spec& spec) {
  table.add("heads", head_mapping(spec));
  add_queries(table, spec);
  add_keys(table, spec);
  if (rotates_on_read(spec)) {
    table.add("RoPE", "Attention turns Q by p and K by j as it reads them, so both must come unrotated.");
    table.add("RoPE", rope_words(spec, RopeAngles::computed));
  } else if (rotates_on_write(spec)) {
    table.add("RoPE", "Attention turns nothing: Q and the cached K must have been turned already, as append does.");
    table.add("RoPE", rope_words(spec, spec.append.angles));
  } else {
    table.add("RoPE", "None: Q and K are used as they are given.");
  }
  add_logits(table, spec);
  add_hook_inputs(table, spec);
  add_result(table, spec);
  table.add("Q", quantised(spec.dtype) ? formatted("Q is {}, and its real value is the stored one times q_scale, or 1. "
                                                   "The softmax's weights may be rounded to FP8 too.",
                                                   name(spec.dtype))
                                       : formatted("Q is {}.", name(spec.dtype)));
  table.add("cache", cache_words(spec));
}

void add_write(Table& table, const Spec& spec, Operation operation) {
  const AppendOptions& append = spec.append;
  const std::string inputs = operation == Operation::mla_append
                                 ? formatted("K is a latent of {} channels followed by a k_rope of {}",
                                             *spec.v_head_dim, spec.head_dim - *spec.v_head_dim)
                                 : formatted("K has {} heads of {} channels", *spec.kv_heads, spec.head_dim);
  table.add("inputs",
            formatted("They are {}{}. {}, and Q, if given, has {} heads.", name(*append.input_dtype),
                      quantised(*append.input_dtype) ? ", and are stored values already" : "", inputs, spec.heads));
  table.add("place",
            "New token i of a request becomes key kv_len - q_len + i, so kv_len must count it already. slots, if "
            "given, says where it goes instead, and a slot of -1 skips it.");

  std::vector<std::string> steps;
  if (append.bias) steps.emplace_back("q_bias, k_bias and v_bias are added, as far as they are given.");
  if (append.qk_norm) {
    steps.push_back(
        formatted("Each head of Q and K becomes x / sqrt(mean(x^2) + {}) * weight, with no 1 added to the weight.",
                  append.qk_norm->eps));
  }
  if (rotates_on_write(spec)) {
    steps.emplace_back(
        "RoPE turns Q and K by positions if given, else by q_positions, else by the index of the token's key.");
  }
  steps.push_back(
      formatted("K and V go to the cache{}. Q becomes {}, in q_out or else in place.",
                quantised(*spec.kv_dtype) ? ", divided by their scales, rounded to nearest even and saturated" : "",
                name(spec.dtype)));
  if (spec.kv_scales || spec.kv_dtype == DType::nvfp4) {
    steps.back() += " Each block scale is worked out from the largest magnitude of its channels, and is written too.";
  }
  table.add_steps("steps", steps);
  if (rotates_on_write(spec)) {
    table.add("RoPE", rope_words(spec, append.angles));
  } else {
    table.add("RoPE", rotates_on_read(spec) ? "None here: K is cached unrotated, and attention turns it." : "None.");
  }
  table.add("cache", cache_words(spec));
}

void add_select(Table& table, const Spec& spec) {
  const Indexer& indexer = *spec.indexer;
  const int unit = spec.select->unit;
  add_queries(table, spec);
  const std::vector<std::string> rules = built_in_rules(spec.mask);
  table.add("units", formatted("Unit u is {}. A query's candidates are {}", unit_words(unit),
                               rules.empty() ? "all units of its request." : "the units with a key j for which:"));
  for (const std::string& rule : rules) table.add("units", "- " + rule);
  const std::string heads =
      formatted("{} heads of {} channels of {}", indexer.heads, indexer.head_dim, name(indexer.dtype));
  if (indexer.score == IndexScore::max) {
    table.add("score", formatted("For each of {} apart, the largest dot(q[h], k) of the unit's visible keys.", heads));
  } else {
    table.add("score", formatted("sum(weights[h] * relu(dot(q[h], k))) over {}, with no scale. The index cache has one "
                                 "row k for each finished unit.{}",
                                 heads, unit > 1 ? " The query's unfinished unit is always listed." : ""));
  }
  if (quantised(indexer.dtype)) table.add("score", "k is its code times k_block_scales. Q's scales belong in weights.");
  table.add("lists", formatted("A query has {} of up to {} of the best units, in rising order and then -1. Of equal "
                               "scores the earlier unit wins.",
                               counted(select_lists(spec), "list"), spec.select->count));
  if (indexer.first > 0 || indexer.last > 0) {
    table.add("lists",
              formatted("Its first {} and last {} candidates are always among them.", indexer.first, indexer.last));
  }
  table.add("cache", place_words(spec));
}

void add_merge(Table& table, const Spec& spec) {
  table.add("result", formatted("lse = ln(sum(exp(lse[n]))) and out = sum(exp(lse[n] - lse) * out[n]) over the parts, "
                                "for {} heads of {} channels of {}. Each lse is a natural logarithm, not log2.",
                                spec.heads, *spec.v_head_dim, name(*spec.out_dtype)));
  table.add("result", "A part whose lse is -inf is left out. If all are, out is 0 and lse is -inf.");
  if (spec.sinks)
    table.add("sinks", "Each part's lse holds its sinks, so only one part may have been given the real ones.");
}

void add_gather(Table& table, const Spec& spec) {
  table.add("result",
            formatted("Row offsets[r] + n of out gets the real values of key starts[r] + n of request r, as {} "
                      "channels of {}, or 0 past its last key. Nothing is rotated.",
                      spec.head_dim, name(*spec.append.input_dtype)));
  table.add("cache", cache_words(spec));
}

void add_expand(Table& table, const Spec& spec) {
  table.add("result", formatted("For each of {} heads, K is the head's k_nope followed by the shared k_rope, and V is "
                                "copied. A request's cached tokens come first, from key 0, and then its fresh ones, up "
                                "to kv_len. Nothing is rotated.",
                                spec.heads));
  table.add("cache", cache_words(spec));
}

void add_check(Table& table, const Spec& spec) {
  std::vector<std::string_view> values{"offsets", "lengths"};
  if (spec.page_size > 0) values.emplace_back("ids of pages with a visible key");
  if (spec.select) values.emplace_back("lists");
  if (spec.mask.custom != CustomMask::none) values.emplace_back("mask bits");
  if (spec.bias) values.emplace_back("rows of the bias");
  table.add("result",
            formatted("Nothing is written. It names the first request whose {} do not fit attention's tensors{}.",
                      alternatives(values),
                      spec.page_size > 0 && spec.mask.causal && !spec.select
                          ? ", and two sequences whose new tokens are in one page"
                          : ""));
  add_queries(table, spec);
  add_keys(table, spec);
  table.add("cache", place_words(spec));
}

}  // namespace

std::string meaning_of(const Spec& spec, Operation operation) {
  Table table;
  switch (operation) {
    case Operation::attention:
      add_attention(table, spec);
      break;
    case Operation::append:
    case Operation::mla_append:
      add_write(table, spec, operation);
      break;
    case Operation::merge:
      add_merge(table, spec);
      break;
    case Operation::mla_gather:
      add_gather(table, spec);
      break;
    case Operation::mla_expand:
      add_expand(table, spec);
      break;
    case Operation::check:
      add_check(table, spec);
      break;
    case Operation::select:
      add_select(table, spec);
      break;
  }
  return formatted("What {} computes:\n{}", name(operation), table.text());
}

}  // namespace attnjit::detail
