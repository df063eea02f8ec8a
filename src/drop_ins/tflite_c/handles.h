#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>

#include "drop_ins/tflite_c/subgraph.h"

struct TfLiteModel {
  tercel::Model model;
  std::shared_ptr<const tercel::TfliteTables> tables;
};

struct TfLiteInterpreterOptions {
  tercel::SessionOptions session;
  tercel::litert::Reporter reporter;
  bool is_cancellable = false;
  bool has_delegate = false;

  /// What was asked for that Tercel cannot do. Those calls return nothing, so making an interpreter is what fails.
  std::string refusal;
};

struct TfLiteInterpreter {
  TfLiteInterpreter(const TfLiteModel& given, const TfLiteInterpreterOptions& options);

  tercel::litert::Subgraph& main() const { return *subgraphs.at(0); }
  void invoke(tercel::litert::Subgraph& subgraph) const;
  void cancel() const;

  TfLiteModel file;
  tercel::litert::Reporter reporter;
  bool is_cancellable;

  // LiteRT's C API passes a const interpreter to calls that change these.
  mutable std::map<size_t, std::unique_ptr<tercel::litert::Subgraph>> subgraphs;  // The first, and the signatures'.
  mutable std::mutex stop_mutex;
  mutable std::stop_source stop;
};

struct TfLiteSignatureRunner {
  const TfLiteInterpreter& interpreter;
  const tercel::TfliteSignature& signature;
  tercel::litert::Subgraph& subgraph;
};

inline tercel::litert::Reporter reporter_of(const TfLiteInterpreterOptions& options) {
  return options.reporter;
}

inline tercel::litert::Reporter reporter_of(const TfLiteInterpreter& interpreter) {
  return interpreter.reporter;
}

inline tercel::litert::Reporter reporter_of(const TfLiteSignatureRunner& runner) {
  return runner.interpreter.reporter;
}
