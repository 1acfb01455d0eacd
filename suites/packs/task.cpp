#include "suites/packs/task.hpp"

namespace quantgate {

Task number_task(std::string facts, const std::string& question, const Json& value) {
  return {std::move(facts), question + " End your reply with a line of the form ANSWER: number",
          Json::Object{{"grader", "number"}, {"value", value}}, "ANSWER: " + value.dump()};
}

Task json_task(std::string facts, const std::string& question, const Json& value) {
  return {std::move(facts), question + " Reply with the JSON only.",
          Json::Object{{"grader", "data"}, {"format", "json"}, {"value", value}}, value.dump()};
}

}  // namespace quantgate
