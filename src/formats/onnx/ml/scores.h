#pragma once

// What the classical models share: rows of features in, and scores and labels out.

#include <span>
#include <string_view>

#include "formats/onnx/node.h"

namespace tercel::onnx {

inline constexpr std::string_view kPostTransformAttribute =
    "post_transform:string=NONE|SOFTMAX|LOGISTIC|SOFTMAX_ZERO|PROBIT";

/// In the order of TreeEnsemble's numbers for them.
enum class PostTransform : uint8_t { None, Softmax, Logistic, SoftmaxOfNonZeros, Probit };

PostTransform post_transform_of(const OnnxNode& node);

/// On scores [rows, classes].
Value transformed(Builder& b, const Value& scores, PostTransform transform);

/// The first input as [rows, features], in `type`. A vector is one row.
Value feature_rows(Builder& b, const OnnxNode& node, DataType type);

/// An attribute's floats, in this shape and type. Throws unless it has that many.
Value float_attribute(Builder& b, const OnnxNode& node, std::string_view name, const Shape& shape,
                      DataType type = DataType::Float32);

/// The vector of "classlabels_strings", or else of the integers under `integers_name`.
Operand class_labels(Builder& b, const OnnxNode& node, std::string_view integers_name);

/// For each row, the label of its first largest score.
Operand best_labels(Builder& b, const Operand& labels, const Value& scores);

/// For two classes with one column of scores, the second's: the columns `complement - score` and `score`.
Value with_first_class(Builder& b, const Value& scores, double complement);

}  // namespace tercel::onnx
