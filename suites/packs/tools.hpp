#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/json.hpp"
#include "runners/endpoint/reply.hpp"

// The tools that scenarios offer, and the world that an agent's tools act on.
namespace quantgate {

struct Parameter {
  std::string name;
  Json schema;
  bool required = true;
};

Parameter text_parameter(const std::string& name, const std::string& description);
Parameter integer_parameter(const std::string& name, const std::string& description);

// In the shape of a request's "tools".
Json tool_schema(const std::string& name, const std::string& description,
                 const std::vector<Parameter>& parameters);

ToolCall call_of(const std::string& name, const Json::Object& arguments);
Json tool_message(const Json& call_id, const Json& result);

using WorldState = Json::Object;

struct SimulatedTool {
  std::string name;
  std::string description;
  std::vector<Parameter> parameters;

  // Its arguments have the declared types. It throws DataError to give the model an error.
  std::function<Json(WorldState&, const Json& arguments)> run;
};

struct World {
  WorldState state;
  std::vector<SimulatedTool> tools;
  std::vector<int64_t> outages;  // the calls, counted from 0, that fail and may be tried again
  int64_t calls = 0;
  size_t most_turns = 0;

  // The tool's result, or {"error": ...}.
  Json call(const std::string& name, const Json& arguments);
};

// A call's arguments, where they are a JSON object; else null.
Json arguments_of(const ToolCall& call);

}  // namespace quantgate
