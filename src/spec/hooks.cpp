// Hooks are code, and the compiler judges them. These checks only keep each one inside the function that wraps it,
// so that a slip is reported against the user's text, and keep tensor names from being code at all.
#include "spec/hooks.h"

#include <algorithm>
#include <set>

#include "spec/checks.h"
#include "spec/limits.h"

namespace attnjit::detail {
namespace {

constexpr std::size_t longest_name = 64;

constexpr std::string_view reserved_names =
    "score request head q_pos kv_pos threadIdx blockIdx blockDim gridDim warpSize INFINITY NAN NULL "
    "attnjit_tensors HookArray F16 BF16 F32 Int8 u8 i64 DEVICE UNROLL ROLLED INFINITE "
    "alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class "
    "co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue decltype "
    "default delete do double dynamic_cast else enum explicit export extern false float for friend goto if inline "
    "int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public register "
    "reinterpret_cast requires return short signed sizeof static static_assert static_cast struct switch template "
    "this thread_local throw true try typedef typeid typename typeof union unsigned using virtual void volatile "
    "wchar_t while xor xor_eq";

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
bool is_word_part(char c) { return is_letter(c) || (c >= '0' && c <= '9') || c == '_'; }

class Expression {
 public:
  Expression(std::string_view field, std::string_view code) : field_(field), code_(code) {}

  /// Checks that the code is one expression, and visits the words in it.
  template <class Visit>
  void scan(Visit visit) {
    if (code_.size() > limits::hook_bytes) {
      reject("{} has {} bytes; the limit is {}", field_, code_.size(), limits::hook_bytes);
    }
    check_characters();
    bool empty = true;
    for (std::size_t at = skip_blanks(0); at < code_.size(); at = skip_blanks(at)) {
      const std::size_t begin = at;
      while (at < code_.size() && is_word_part(code_[at])) ++at;
      if (at > begin) {
        visit(code_.substr(begin, at - begin));
      } else {
        punctuation(at++);
      }
      empty = false;
    }
    if (!open_.empty()) fault(open_.back(), "this bracket is never closed");
    if (empty && !code_.empty()) fault(0, "there is no code");
  }

 private:
  void check_characters() const {
    for (std::size_t at = 0; at < code_.size(); ++at) {
      const char c = code_[at];
      const bool blank = c == '\n' || c == '\t' || code_.substr(at, 2) == "\r\n";
      if ((!blank && (c < ' ' || c > '~')) || c == '\\') fault(at, "only ASCII text without backslashes is accepted");
    }
  }

  /// Comments count as blanks.
  std::size_t skip_blanks(std::size_t at) const {
    while (at < code_.size()) {
      if (code_.substr(at, 2) == "//") {
        at = code_.find('\n', at);
      } else if (code_.substr(at, 2) == "/*") {
        const std::size_t end = code_.find("*/", at + 2);
        if (end == std::string_view::npos) fault(at, "this comment is never closed");
        at = end + 2;
      } else if (code_[at] <= ' ') {
        ++at;
      } else {
        break;
      }
    }
    return at;
  }

  void punctuation(std::size_t at) {
    constexpr std::string_view opening = "([{";
    constexpr std::string_view closing = ")]}";
    const char c = code_[at];
    if (opening.find(c) != std::string_view::npos) {
      open_.push_back(at);
    } else if (const std::size_t kind = closing.find(c); kind != std::string_view::npos) {
      if (open_.empty() || code_[open_.back()] != opening[kind]) fault(at, "this bracket closes nothing");
      open_.pop_back();
    } else if (c == ';' && (open_.empty() || code_[open_.back()] == '[')) {
      fault(at, "a semicolon ends a statement");
    } else if (c == '#' || code_.substr(at, 2) == "%:") {
      fault(at, "the preprocessor is not available");
    } else if (c == '"') {
      fault(at, "strings are not available");
    }
  }

  [[noreturn]] void fault(std::size_t at, std::string_view reason) const {
    const std::vector<std::string_view> lines = split(code_.substr(0, at), '\n');
    reject("{}:{}:{}: {}; {} must be one CUDA expression, and is {}", field_, lines.size(), lines.back().size() + 1,
           reason, field_, quote(code_));
  }

  std::string_view field_;
  std::string_view code_;
  std::vector<std::size_t> open_;  // Where the brackets that are still open stand.
};

void check_name(std::string_view field, const std::string& name) {
  if (name.empty() || name.size() > longest_name || !is_letter(name[0]) || !std::ranges::all_of(name, is_word_part) ||
      name.find("__") != std::string::npos) {
    reject(
        "{} has the name {}; a name must be a letter followed by letters, digits and single underscores, {} "
        "characters at most",
        field, quote(name), longest_name);
  }
  if (std::ranges::count(split(reserved_names, ' '), name) > 0) {
    reject("{} has the name {}, which already means something in a hook; choose another", field, quote(name));
  }
}

/// `taken` has the names so far.
template <class Input>
void resolve_inputs(const Spec& spec, const std::string& field, std::vector<Input>& inputs, int most,
                    std::initializer_list<DType> dtypes, std::set<std::string>& taken) {
  if (std::ssize(inputs) > most) reject("{} has {} entries; the limit is {}", field, inputs.size(), most);
  for (const Input& input : inputs) {
    check_name(field, input.name);
    check_dtype(field + "." + input.name, input.dtype, dtypes);
    if (!taken.insert(input.name).second) reject("{} has the name {} twice; give it once", field, quote(input.name));
  }
  std::ranges::sort(inputs, {}, &Input::name);
  for (const Input& input : inputs) {
    if (hook_uses(spec.score_mod, input.name) || hook_uses(spec.mask_mod, input.name)) continue;
    reject("{}.{} is used by no hook (score_mod is {}, mask_mod is {}); use it or leave it out", field, input.name,
           quote(spec.score_mod), quote(spec.mask_mod));
  }
}

}  // namespace

void resolve_hooks(Spec& spec) {
  using enum DType;
  Expression("score_mod", spec.score_mod).scan([](std::string_view) {});
  Expression("mask_mod", spec.mask_mod).scan([](std::string_view) {});

  std::set<std::string> taken;
  resolve_inputs(spec, "tensors", spec.tensors, limits::hook_tensors, {f16, bf16, f32, int8, uint8, int32, int64},
                 taken);
  for (const HookTensor& tensor : spec.tensors) {
    check_range("tensors." + tensor.name + ".rank", tensor.rank, 0, limits::hook_rank);
  }
  for (const HookScalar& scalar : spec.scalars) {
    if (taken.contains(scalar.name))
      reject("scalars has the name {}, and so has tensors; choose another", quote(scalar.name));
  }
  resolve_inputs(spec, "scalars", spec.scalars, limits::hook_scalars, {f32, int32}, taken);
}

bool hook_uses(std::string_view code, std::string_view word) {
  bool found = false;
  Expression("a hook", code).scan([&](std::string_view each) { found |= each == word; });
  return found;
}

}  // namespace attnjit::detail
