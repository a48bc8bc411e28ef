#include "attnjit/model.h"

#include <algorithm>

#include "support/fail.h"
#include "support/formatted.h"
#include "support/text.h"

namespace attnjit {

using namespace detail;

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

}  // namespace attnjit
