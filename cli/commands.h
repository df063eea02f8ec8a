#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tercel/session.h"

namespace tercel::cli {

enum ExitStatus : uint8_t { kSuccess, kFailure, kBadUsage, kFaultFound, kSomeImagesFailed };

/// How `run` turns photos into tensors, and results into words and pictures.
struct PhotoArguments {
  std::string labels;
  std::vector<float> mean;
  std::vector<float> deviation;
  bool imagenet = false;
  bool bgr = false;
  int top = 5;
  float threshold = 0.4F;
  std::string draw;
};

/// The command line's flags. Each command reads those that it offers.
struct Arguments {
  std::string model;
  std::optional<std::string> signature;
  SessionOptions session;
  std::vector<std::string> inputs;
  std::vector<std::string> shapes;
  std::string output;
  int runs = 0;
  int estimated_threads = 0;
  std::optional<int> decode;  ///< How many tokens come before the step that is timed.
  bool in_place = false;
  bool plan = false;
  bool json = false;
  PhotoArguments photo;
  bool dot = false;
  std::string trace;
  std::string html;
  std::vector<std::string> text_outputs;

  Model load_model() const { return signature ? Model::load(model).signature(*signature) : Model::load(model); }
};

ExitStatus run(const Arguments& arguments);
ExitStatus prepare(const Arguments& arguments);
ExitStatus bench(const Arguments& arguments);
ExitStatus profile(const Arguments& arguments);
ExitStatus verify(const Arguments& arguments);
ExitStatus execute_network(const Arguments& arguments);
ExitStatus inspect(const Arguments& arguments);
ExitStatus devices(const Arguments& arguments);

}  // namespace tercel::cli
