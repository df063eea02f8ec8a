#include "formats/tflite/operators.h"

namespace tercel::tflite {

const OperatorImporter* find_importer(Code code, std::string_view custom_code) {
  for (const Family family :
       {convolution_operators(), elementwise_operators(), shape_operators(), movement_operators(), slicing_operators(),
        reduction_operators(), indexing_operators(), resize_operators(), detection_operators(),
        control_flow_operators(), recurrent_operators(), resource_operators(), spectrum_operators(), random_operators(),
        random_bit_operators(), stablehlo_operators(), hash_table_operators(), mediapipe_operators()}) {
    for (const OperatorImporter& importer : family) {
      if (importer.code == code && (code != Code::CUSTOM || importer.custom_code == custom_code)) {
        return &importer;
      }
    }
  }
  return nullptr;
}

bool takes_opaque_type(Code code, schema::TensorType type) {
  switch (code) {
    case Code::IF:
    case Code::WHILE:
    case Code::STABLEHLO_CASE:
    case Code::STABLEHLO_COMPOSITE:
    case Code::HASHTABLE:
    case Code::HASHTABLE_FIND:
    case Code::HASHTABLE_IMPORT:
    case Code::HASHTABLE_SIZE:
      return true;
    case Code::VAR_HANDLE:
    case Code::READ_VARIABLE:
    case Code::ASSIGN_VARIABLE:
      return type != schema::TensorType::STRING;  // A string's number means nothing in the next run.
    case Code::RFFT2D:
    case Code::REAL:
    case Code::IMAG:
    case Code::COMPLEX_ABS:
      return type == schema::TensorType::COMPLEX64;
    case Code::EQUAL:
    case Code::NOT_EQUAL:
    case Code::FILL:
    case Code::GATHER_ND:
    case Code::HASHTABLE_LOOKUP:
    case Code::TILE:
      return type == schema::TensorType::STRING;
    case Code::SHAPE:
    case Code::RESHAPE:
    case Code::SQUEEZE:
    case Code::EXPAND_DIMS:
    case Code::TRANSPOSE:
    case Code::SLICE:
    case Code::STRIDED_SLICE:
    case Code::GATHER:
    case Code::CONCATENATION:
    case Code::PACK:
    case Code::UNPACK:
    case Code::SPLIT:
      return type == schema::TensorType::COMPLEX64 || type == schema::TensorType::STRING;
    default:
      return false;
  }
}

}  // namespace tercel::tflite
