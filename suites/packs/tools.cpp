#include "suites/packs/tools.hpp"

#include <algorithm>
#include <cmath>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "suites/packs/graders/answer.hpp"

namespace quantgate {
namespace {

Parameter typed(const std::string& name, const char* type, const std::string& description) {
  return {name, Json::Object{{"type", type}, {"description", description}}};
}

Json checked(const std::vector<Parameter>& parameters, const Json& arguments) {
  constexpr double largest = 1e9;
  Json::Object all;
  for (const Parameter& parameter : parameters) {
    const Json value = arguments[parameter.name];
    const double number = value.if_number().value_or(NAN);
    const std::string type = parameter.schema["type"].text();
    if (type == "string" && value.is_text()) {
      all[parameter.name] = value;
    } else if (type == "integer" && number == std::floor(number) && std::abs(number) < largest) {
      all[parameter.name] = static_cast<int64_t>(number);
    } else {
      throw DataError("the argument " + parameter.name + " must be given, with type " + type);
    }
  }
  return all;
}

}  // namespace

Parameter text_parameter(const std::string& name, const std::string& description) {
  return typed(name, "string", description);
}

Parameter integer_parameter(const std::string& name, const std::string& description) {
  return typed(name, "integer", description);
}

Json tool_schema(const std::string& name, const std::string& description,
                 const std::vector<Parameter>& parameters) {
  Json::Object properties;
  Json::Array required;
  for (const Parameter& parameter : parameters) {
    properties[parameter.name] = parameter.schema;
    if (parameter.required) {
      required.emplace_back(parameter.name);
    }
  }
  const Json::Object schema{{"type", "object"}, {"properties", properties}, {"required", required}};
  return Json::Object{
      {"type", "function"},
      {"function",
       Json::Object{{"name", name}, {"description", description}, {"parameters", schema}}}};
}

ToolCall call_of(const std::string& name, const Json::Object& arguments) {
  return {"", name, Json(arguments).dump()};
}

Json tool_message(const Json& call_id, const Json& result) {
  return Json::Object{{"role", "tool"}, {"tool_call_id", call_id}, {"content", result.dump()}};
}

Json World::call(const std::string& name, const Json& arguments) {
  try {
    if (std::ranges::count(outages, calls++) > 0) {
      throw DataError("503: the service is briefly unavailable, and nothing was done; try again");
    }
    const auto tool = std::ranges::find(tools, name, &SimulatedTool::name);
    if (tool == tools.end()) {
      throw DataError("there is no tool of that name");
    }
    return tool->run(state, checked(tool->parameters, arguments));
  } catch (const DataError& error) {
    return Json::Object{{"error", error.what()}};
  }
}

Json arguments_of(const ToolCall& call) {
  try {
    const Json arguments = strict_json(trim(call.arguments).empty() ? "{}" : call.arguments);
    return arguments.is_object() ? arguments : Json();
  } catch (const DataError&) {
    return {};
  }
}

}  // namespace quantgate
