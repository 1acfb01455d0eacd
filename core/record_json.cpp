#include <fmt/core.h>

#include "core/errors.hpp"
#include "core/files.hpp"
#include "core/record.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

constexpr std::string_view schema = "quantgate.run/1";

std::optional<std::string> text_or_null(const Json& json) {
  return json.is_null() ? std::nullopt : std::optional(json.text());
}

Json check_to_json(const RunRecord& record, const CheckRow& check) {
  const Judgement& judgement = check.judgement;
  Json::Object bounds;
  for (const auto& [metric, bound] : judgement.bounds) {
    bounds[metric] = Json::Object{{"limit", bound.limit}, {"source", bound.source}};
  }
  return Json::Object{{"id", check.id},
                      {"revision", check.revision},
                      {"judge_revision", check.judge_revision},
                      {"observed_in_full", check.observed_in_full},
                      {"error", check.error},
                      {"verdict", name_of(judgement.verdict)},
                      {"summary", judgement.summary},
                      {"metrics", judgement.metrics},
                      {"bounds", bounds},
                      {"evidence", to_json(judgement.evidence)},
                      {"reach", judgement.reach},
                      {"rerun", record.rerun_command(check)}};
}

CheckRow check_from_json(const Json& json) {
  Judgement judgement{.verdict = parse_verdict(json.at("verdict").text()),
                      .summary = json.at("summary").text(),
                      .evidence = evidence_from_json(json.at("evidence")),
                      .reach = json.at("reach").text()};
  for (const auto& [metric, value] : json.at("metrics").members()) {
    judgement.metrics[metric] = value.number();
  }
  for (const auto& [metric, bound] : json.at("bounds").members()) {
    judgement.bounds[metric] = {bound.at("limit").number(), bound.at("source").text()};
  }
  return {json.at("id").text(),
          json.at("revision").integer(),
          json.at("judge_revision").integer(),
          json.at("observed_in_full").boolean(),
          text_or_null(json.at("error")),
          judgement};
}

void check_schema(const Json& json) {
  const std::string found = json["schema"].text_or("");
  if (found.starts_with("quantgate.run/") && found != schema) {
    throw DataError(fmt::format("its schema, {}, needs a newer quantgate", excerpt(found, 40)));
  }
  if (found != schema) {
    throw DataError(fmt::format(R"(it has no "schema": "{}")", schema));
  }
}

}  // namespace

Json to_json(const Settings& settings) {
  Json::Object all;
  for (const auto& [name, setting] : settings) {
    Json::Object one{{"value", setting.value}, {"origin", "declared"}};
    if (!setting.known()) {
      one["origin"] = "unknown";
    } else if (!setting.source.empty()) {
      one["origin"] = "observed";
      one["source"] = setting.source;
    }
    all[name] = one;
  }
  return all;
}

Settings settings_from_json(const Json& json) {
  Settings settings;
  for (const auto& [name, setting] : json.members()) {
    settings[name] = setting["origin"].text_or("") == "unknown"
                         ? Setting::unknown()
                         : Setting{setting.at("value").text(), setting["source"].text_or("")};
  }
  return settings;
}

Json to_json(const RunRecord& record) {
  Json::Array checks;
  for (const CheckRow& check : record.checks) {
    checks.push_back(check_to_json(record, check));
  }
  Json::Object json{{"schema", schema},
                    {"verdict", name_of(record.verdict())},
                    {"summary", record.summary()},
                    {"partial", record.partial()},
                    {"error", record.error},
                    {"command", record.command},
                    {"arguments", record.arguments},
                    {"options", record.options.values},
                    {"seed", record.seed},
                    {"tool", Json::Object{{"version", record.tool_version}}},
                    {"started_at", record.started_at},
                    {"resumed_at", record.resumed_at},
                    {"environment", record.environment},
                    {"target", to_json(record.target)},
                    {"checks", checks},
                    {"observations", record.observations.by_key}};
  if (!record.expected_failures.empty()) {
    json["expected_failures"] = to_json(record.expected_failures);
  }
  if (!record.made_from.empty()) {
    json["made_from"] = record.made_from;
  }
  return json;
}

RunRecord record_from_json(const Json& json) {
  check_schema(json);
  RunRecord record;
  record.command = json.at("command").text();
  record.arguments = json.at("arguments").texts();
  for (const auto& [name, values] : json.at("options").members()) {
    record.options.values[name] = values.texts();
  }
  record.seed = json.at("seed").integer();
  record.tool_version = json.at("tool").at("version").text();
  record.started_at = json.at("started_at").text();
  record.resumed_at = json.at("resumed_at").texts();
  record.environment = json.at("environment").texts_by_key();
  record.target = settings_from_json(json.at("target"));
  for (const Json& check : json.at("checks").items()) {
    record.checks.push_back(check_from_json(check));
  }
  record.observations.by_key = json.at("observations").members();
  record.error = text_or_null(json.at("error"));
  if (const Json expected = json["expected_failures"]; !expected.is_null()) {
    record.expected_failures = expected_failures_from_json(expected);
  }
  if (const Json digests = json["made_from"]; !digests.is_null()) {
    record.made_from = digests.texts_by_key();
  }
  return record;
}

RunRecord load_record(const std::string& path) {
  try {
    return record_from_json(Json::parse(read_record_file(path)));
  } catch (const DataError& error) {
    throw UsageError(fmt::format("cannot open {} as a run record: {}; name a file that --out wrote",
                                 path, error.what()));
  }
}

}  // namespace quantgate
