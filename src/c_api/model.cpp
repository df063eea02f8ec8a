#include <algorithm>
#include <iterator>

#include "c_api/boundary.h"
#include "c_api/handles.h"
#include "system/paths.h"

namespace tercel::c_api {
namespace {

static_assert(TERCEL_FREE_AXIS == kFreeAxis);

const std::vector<TensorSpec>& specs_of(const TercelModel* handle, TercelRole role) {
  const Model& model = required(handle, "model")->model;
  switch (role) {
    case TERCEL_INPUT:
      return model.inputs();
    case TERCEL_OUTPUT:
      return model.outputs();
    case TERCEL_OPTIONAL_INPUT:
      return model.optional_inputs();
    default:
      refuse("the argument 'role' is {}, which is not a TercelRole", role);
  }
}

const TensorSpec& spec_at(const TercelModel* model, TercelRole role, size_t index) {
  const std::vector<TensorSpec>& specs = specs_of(model, role);
  if (index >= specs.size()) {
    refuse("the argument 'index' is {}, but must be below {}", index, specs.size());
  }
  return specs[index];
}

}  // namespace
}  // namespace tercel::c_api

using namespace tercel;
using namespace tercel::c_api;

TercelStatus tercel_model_load(const char* path, TercelModel** model) {
  return create(__func__, model, "model", [&] { return Model::load(path_from_utf8(required(path, "path"))); });
}

TercelStatus tercel_model_from_bytes(const void* bytes, size_t size, TercelModel** model) {
  return create(__func__, model, "model", [&] {
    return Model::from_bytes({static_cast<const std::byte*>(required(bytes, "bytes")), size});
  });
}

TercelStatus tercel_model_cache(const TercelModel* model, size_t index, const char** output, const char** input) {
  return guard(__func__, [&] {
    const auto& caches = required(model, "model")->model.caches();
    const auto cache = std::next(caches.begin(), static_cast<ptrdiff_t>(std::min(index, caches.size())));
    *required(output, "output") = cache != caches.end() ? cache->first.c_str() : nullptr;
    *required(input, "input") = cache != caches.end() ? cache->second.c_str() : nullptr;
  });
}

TercelStatus tercel_model_signature_key(const TercelModel* model, size_t index, const char** key) {
  return guard(__func__, [&] {
    const std::vector<std::string>& keys = required(model, "model")->model.signatures();
    *required(key, "key") = index < keys.size() ? keys[index].c_str() : nullptr;
  });
}

TercelStatus tercel_model_signature(const TercelModel* model, const char* key, TercelModel** signature) {
  return create(__func__, signature, "signature",
                [&] { return required(model, "model")->model.signature(required(key, "key")); });
}

void tercel_model_free(TercelModel* model) {
  delete model;
}

TercelStatus tercel_model_count(const TercelModel* model, TercelRole role, size_t* count) {
  return guard(__func__, [&] { *required(count, "count") = specs_of(model, role).size(); });
}

TercelStatus tercel_model_describe(const TercelModel* model, TercelRole role, size_t index, const char** name,
                                   TercelType* type, const int64_t** shape, int* rank) {
  return guard(__func__, [&] {
    const TensorSpec& spec = spec_at(model, role, index);
    give(name, spec.name.c_str());
    give(type, spec.type);
    give(shape, spec.shape ? spec.shape->data() : nullptr);
    give(rank, spec.shape ? std::ssize(*spec.shape) : int{TERCEL_UNKNOWN_RANK});
  });
}

TercelStatus tercel_model_container(const TercelModel* model, TercelRole role, size_t index, TercelContainer* container,
                                    TercelType* key_type, int* is_optional) {
  return guard(__func__, [&] {
    const TensorSpec& spec = spec_at(model, role, index);
    give(container, spec.container);
    give(key_type, spec.key_type);
    give(is_optional, spec.is_optional);
  });
}

TercelStatus tercel_model_axis_name(const TercelModel* model, TercelRole role, size_t index, int axis,
                                    const char** name) {
  return guard(__func__, [&] {
    const TensorSpec& spec = spec_at(model, role, index);
    if (!spec.shape || axis < 0 || axis >= std::ssize(*spec.shape)) {
      refuse("the argument 'axis' is {}, but {} is {}", axis, quote(spec.name), to_string(spec));
    }
    *required(name, "name") = axis < std::ssize(spec.axis_names) ? spec.axis_names[axis].c_str() : "";
  });
}

TercelStatus tercel_model_quantization(const TercelModel* model, TercelRole role, size_t index, const float** scales,
                                       const int32_t** zero_points, size_t* count, int* axis) {
  return guard(__func__, [&] {
    const std::optional<Quantization>& quantization = spec_at(model, role, index).quantization;
    give(scales, quantization ? quantization->scales.data() : nullptr);
    give(zero_points, quantization ? quantization->zero_points.data() : nullptr);
    give(count, quantization ? quantization->scales.size() : 0);
    give(axis, quantization ? quantization->axis : 0);
  });
}

TercelStatus tercel_model_metadata(const TercelModel* model, const char* key, const char** value, size_t* size) {
  return guard(__func__, [&] {
    const auto& metadata = required(model, "model")->model.metadata();
    const auto entry = metadata.find(required(key, "key"));
    *required(value, "value") = entry != metadata.end() ? entry->second.c_str() : nullptr;
    give(size, entry != metadata.end() ? entry->second.size() : 0);
  });
}
