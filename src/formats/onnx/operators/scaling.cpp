#include "formats/onnx/operators/scaling.h"

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "core/arithmetic.h"
#include "core/element_types.h"
#include "core/errors.h"
#include "formats/onnx/stored_tensor.h"
#include "graph/axes.h"
#include "graph/composites/compressed_weights.h"
#include "graph/composites/dynamic_quantization.h"
#include "graph/definitions/requantize.h"
#include "graph/located_error.h"

namespace tercel::onnx {
namespace {

bool is_list(const Value& parameter, const Granularity& granularity) {
  const bool along_axis = parameter.rank() == 1 && parameter.elements() != 0;
  return granularity.block_size == 0 && parameter.is_constant() && (parameter.elements() == 1 || along_axis) &&
         parameter.elements() <= kMaxListedScales;
}

}  // namespace

Quantization listed_quantization(const ConstTensorHandle& scales, const ConstTensorHandle* zero_points) {
  Quantization quantization{elements_as<float>(scales), {}};
  for (const int64_t zero_point :
       zero_points != nullptr ? elements_as<int64_t>(*zero_points) : std::vector<int64_t>{0}) {
    using Limits = std::numeric_limits<int32_t>;
    quantization.zero_points.push_back(
        static_cast<int32_t>(std::clamp<int64_t>(zero_point, Limits::min(), Limits::max())));
  }
  if (quantization.zero_points.size() == 1) {
    quantization.zero_points = std::vector(quantization.scales.size(), quantization.zero_points[0]);
  } else if (quantization.is_per_tensor()) {
    quantization.scales = std::vector(quantization.zero_points.size(), quantization.scales[0]);
  }
  return quantization;
}

void check_scales(Builder& b, const Value& scale) {
  if (!scale.is_constant() || scale.elements() == 0) {
    return;
  }
  for (const ReduceOperation extreme : {ReduceOperation::Min, ReduceOperation::Max}) {
    const double value = b.resolve_float(b.reduce(extreme, widen(b, scale), axis_range(0, scale.rank()), true));
    check_quantization({{static_cast<float>(value)}, {0}}, {DataType::Int8, {}});
  }
}

Scaling::Scaling(Builder& b, std::string_view tensor, const TensorInfo& integers, Value scale, Value zero_point,
                 Granularity granularity, bool is_widened)
    : builder_(b),
      integers_(integers),
      scale_(scale ? std::move(scale) : b.scalar(DataType::Float32, 1)),
      zero_point_(std::move(zero_point)),
      granularity_(granularity) {
  blame_tensor(tensor, [&] {
    const bool has_floats = is_widened && is_float(integers_.type);
    if (!has_floats && (!is_integer(integers_.type) || size_of(integers_.type) > 4)) {
      invalid("it is {}, but quantized data must be integers of up to 32 bits", to_string(integers_));
    }
    if (!zero_point_) {
      zero_point_ = b.scalar(integers_.type, 0);
    }
    if (!is_float(scale_.type()) || !(has_floats || is_integer(zero_point_.type()))) {
      invalid("its scale is {} and its zero point {}, but they must be a float and an integer",
              to_string(scale_.type()), to_string(zero_point_.type()));
    }
    check_shape(scale_, "scales");
    check_shape(zero_point_, "zero points");
    if (!has_floats && is_list(scale_, granularity_) && is_list(zero_point_, granularity_)) {
      list_parameters();
    } else {
      check_scales(b, scale_);
    }
    if (zero_point_.type() != integers_.type) {
      invalid("its zero point is {}, but must have its own type, {}", to_string(zero_point_.type()),
              to_string(integers_.type));
    }
  });
}

void Scaling::check_shape(const Value& parameter, std::string_view role) const {
  if (parameter.elements() == 1) {
    return;
  }
  Shape needed = integers_.shape;
  const size_t axis = normalize_axis(granularity_.axis, needed.size());
  if (granularity_.block_size < 0) {
    invalid("block_size is {}, but must not be negative", granularity_.block_size);
  }
  if (granularity_.block_size > 0) {
    needed[axis] = ceil_div(needed[axis], std::min(granularity_.block_size, std::max<int64_t>(needed[axis], 1)));
  } else if (parameter.rank() > 1 && parameter.rank() == needed.size()) {
    std::transform(needed.begin(), needed.end(), parameter.shape().begin(), needed.begin(),
                   [](int64_t extent, int64_t given) { return given == 1 ? 1 : extent; });
  } else {
    needed = Shape{needed[axis]};
  }
  if (parameter.shape() != needed) {
    invalid("its {} are {}, but axis {} of {} needs a single one or {}", role, to_string(parameter.shape()), axis,
            to_string(integers_), to_string(needed));
  }
}

void Scaling::list_parameters() {
  listed_ = listed_quantization(*builder_.resolve(scale_), builder_.resolve(zero_point_).get());
  if (!listed_.is_per_tensor()) {
    listed_.axis = normalize_axis(granularity_.axis, integers_.rank());
  }
  check_quantization(listed_, integers_);
}

Value Scaling::spread(const Value& parameter) const {
  Builder& b = builder_;
  if (parameter.elements() == 1) {
    return b.reshape(parameter, {});
  }
  const size_t axis = normalize_axis(granularity_.axis, integers_.rank());
  if (granularity_.block_size > 0) {
    const Value blocks = b.div(b.iota(integers_.shape[axis]), b.integers(Shape{granularity_.block_size}));
    return b.gather(parameter, blocks, granularity_.axis);
  }
  Shape along_axis(integers_.rank(), 1);
  along_axis[axis] = parameter.elements();
  return parameter.rank() == 1 ? b.reshape(parameter, along_axis) : parameter;
}

Value Scaling::zero_point() const {
  return spread(zero_point_);
}

Value Scaling::dequantize(const Value& integers) const {
  Builder& b = builder_;
  if (is_listed()) {
    return b.dequantize(integers, listed_);
  }
  if (granularity_.block_size > 0 && integers.is_constant() && is_integer(integers.type()) && scale_.elements() != 1) {
    const Value zero_point = zero_point_.elements() == 1 ? b.reshape(zero_point_, {}) : zero_point_;
    return dequantize_in_blocks(b, integers, scale_, zero_point, normalize_axis(granularity_.axis, integers.rank()),
                                granularity_.block_size);
  }
  const auto real = [&](const Value& x) { return b.cast(x, DataType::Float32); };
  return b.mul(b.sub(real(integers), real(zero_point())), spread(real(scale_)));
}

Value Scaling::unrounded(const Value& reals) const {
  Builder& b = builder_;
  return b.add(b.div(b.cast(reals, DataType::Float32), spread(b.cast(scale_, DataType::Float32))), zero_point());
}

Value Scaling::quantize(const Value& reals, DataType precision) const {
  Builder& b = builder_;
  if (is_listed() && precision == DataType::Float32) {
    return b.quantize(b.cast(reals, precision), integers_.type, listed_);
  }
  return quantize_by_tensors(b, reals, spread(scale_), zero_point(), precision);
}

}  // namespace tercel::onnx
