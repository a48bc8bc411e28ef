#include "c/enums.h"
#include "c/handles.h"
#include "c/structs.h"

using namespace attnjit;
using namespace attnjit::c;

namespace {

Deployment read_deployment(const attnjit_deployment* deployment) {
  const attnjit_deployment given = read_struct("deployment", deployment);
  return {.page_size = unless_zero(given.page_size),
          .dtype = from_c("deployment.dtype", given.dtype),
          .kv_dtype = from_c("deployment.kv_dtype", given.kv_dtype),
          .tensor_parallel = unless_zero(given.tensor_parallel).value_or(1),
          .max_positions = unless_zero(given.max_positions)};
}

std::vector<ModelPart> parts_of(const attnjit_model* model, int layer) {
  return held("model", model).parts(layer == ATTNJIT_ALL_LAYERS ? std::nullopt : std::optional(layer));
}

}  // namespace

attnjit_status attnjit_model_open(const char* path, const attnjit_deployment* deployment, attnjit_model** model) {
  return give(__func__, "model", model,
              [&] { return new attnjit_model{Model::open(required("path", path), read_deployment(deployment))}; });
}

attnjit_status attnjit_model_from_json(const char* config, const attnjit_deployment* deployment,
                                       attnjit_model** model) {
  return give(__func__, "model", model, [&] {
    return new attnjit_model{Model::from_json(required("config", config), read_deployment(deployment))};
  });
}

void attnjit_model_destroy(attnjit_model* model) { delete model; }

attnjit_status attnjit_model_type(const attnjit_model* model, const char** type) {
  return give(__func__, "type", type, [&] { return held("model", model).type().c_str(); });
}

attnjit_status attnjit_model_layers(const attnjit_model* model, int* layers) {
  return give(__func__, "layers", layers, [&] { return held("model", model).layers(); });
}

attnjit_status attnjit_model_has_attention(const attnjit_model* model, int layer, int* has_attention) {
  return give(__func__, "has_attention", has_attention, [&] { return held("model", model).has_attention(layer); });
}

attnjit_status attnjit_model_latent(const attnjit_model* model, int* latent) {
  return give(__func__, "latent", latent, [&] { return held("model", model).latent(); });
}

attnjit_status attnjit_model_layer(const attnjit_model* model, int layer, char** spec) {
  return give(__func__, "spec", spec, [&] { return owned_copy(held("model", model).layer(layer).to_json()); });
}

attnjit_status attnjit_model_absorbed(const attnjit_model* model, int layer, char** spec) {
  return give(__func__, "spec", spec, [&] { return owned_copy(held("model", model).absorbed(layer).to_json()); });
}

attnjit_status attnjit_model_part_count(const attnjit_model* model, int layer, int* count) {
  return give(__func__, "count", count, [&] { return count_of(parts_of(model, layer)); });
}

attnjit_status attnjit_model_part(const attnjit_model* model, int layer, int index, char** spec,
                                  attnjit_operation* operation) {
  clear(operation);
  return give(__func__, "spec", spec, [&] {
    required("operation", operation);
    const ModelPart part = element(parts_of(model, layer), "index", index);
    char* text = owned_copy(part.spec.to_json());
    *operation = to_c(part.operation);
    return text;
  });
}

attnjit_status attnjit_model_note_count(const attnjit_model* model, int* count) {
  return give(__func__, "count", count, [&] { return count_of(held("model", model).notes()); });
}

attnjit_status attnjit_model_note(const attnjit_model* model, int index, const char** note) {
  return give(__func__, "note", note, [&] { return element(held("model", model).notes(), "index", index).c_str(); });
}
