#include "formats/onnx/operators.h"

#include <map>
#include <utility>

#include "core/fork.h"

namespace tercel::onnx {

const Operator* find_operator(std::string_view domain, std::string_view name, int64_t opset) {
  const ForkGuard guard;
  static const auto kByName = [] {
    std::multimap<std::pair<std::string_view, std::string_view>, const Operator*> by_name;
    const auto add = [&](std::string_view in_domain, std::initializer_list<std::span<const Operator>> families) {
      for (const std::span<const Operator> family : families) {
        for (const Operator& op : family) {
          by_name.emplace(std::pair(in_domain, op.name), &op);
        }
      }
    };
    add("", {attention_operators(),     control_operators(),   convolution_operators(),      elementwise_operators(),
             generator_operators(),     indexing_operators(),  integer_product_operators(),  loop_operators(),
             loss_operators(),          matrix_operators(),    movement_operators(),         ngram_operators(),
             normalization_operators(), pooling_operators(),   quantized_operators(),        random_operators(),
             recurrent_operators(),     reduction_operators(), sampling_operators(),         signal_operators(),
             cast_operators(),          legacy_operators(),    linear_attention_operators(), packing_operators(),
             string_operators()});
    add("com.microsoft",
        {microsoft_attention_operators(), microsoft_decoder_operators(), microsoft_block_quantized_operators(),
         microsoft_integer_product_operators(), microsoft_layer_operators(), microsoft_quantized_operators(),
         microsoft_recurrent_operators(), microsoft_string_operators()});
    add("ai.onnx.ml", {ml_feature_operators(), ml_linear_operators(), ml_tree_operators()});
    add("ai.onnx.preview", {preview_attention_operators()});
    return by_name;
  }();
  const Operator* newest = nullptr;
  for (auto [entry, end] = kByName.equal_range({domain, name}); entry != end; ++entry) {
    const Signature& signature = entry->second->signature;
    if (signature.since <= opset &&
        opset <= signature.until &&  // A family lists an operator's importers from the oldest on.
        (newest == nullptr || signature.until <= newest->signature.until)) {
      newest = entry->second;
    }
  }
  return newest;
}

}  // namespace tercel::onnx
