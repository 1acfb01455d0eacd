#pragma once

#include <exception>
#include <string>
#include <vector>

#include "runners/endpoint/reply.hpp"
#include "suites/packs/benchlocal/python_text.hpp"
#include "suites/packs/benchlocal/python_value.hpp"

// benchlocal's graders, faults and all. Each has a file in graders/.
namespace quantgate::benchlocal {

// The first assert that fails throws this.
struct Rejection : std::exception {
  Rejection(std::string its_mode, std::string its_detail)
      : mode(std::move(its_mode)), detail(std::move(its_detail)) {}

  std::string mode;
  std::string detail;
};

inline void require(bool holds, const std::string& detail, const char* mode = "verifier_fail") {
  if (!holds) {
    throw Rejection(mode, detail);
  }
}

// A reply as benchlocal reads it.
struct Response {
  std::string text;
  std::vector<ToolCall> calls;

  PythonValue json() const;  // rejects as invalid_json
};

struct AssertKind {
  std::string name;

  // What it takes, as "arg:text min?:number". The types are text, texts, number, list, pattern,
  // schema and any.
  std::string fields;

  void (*check)(const Json& rule, const Response&);
  bool (*ends_grading)(const Json& rule) = nullptr;
};

struct GraderModule {
  std::string name;
  std::vector<AssertKind> kinds;

  // Optional. It runs first, and gives false if the asserts are then to be left out.
  bool (*begin)(const Json& scenario, const Response&) = nullptr;
};

GraderModule tool_call_module();
GraderModule instruct_follow_module();
GraderModule struct_output_module();
GraderModule data_extract_module();
GraderModule reason_math_module();
GraderModule answer_match_module();

bool is_among(const PythonValue& value, const Json& choices);

}  // namespace quantgate::benchlocal
