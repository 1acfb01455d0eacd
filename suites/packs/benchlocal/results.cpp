#include "suites/packs/benchlocal/results.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/errors.hpp"
#include "core/files.hpp"
#include "core/text.hpp"
#include "runners/endpoint/chunk.hpp"
#include "runners/endpoint/server_url.hpp"
#include "runners/secrets/credentials.hpp"
#include "suites/packs/benchlocal/grading.hpp"
#include "suites/packs/benchlocal/pack_file.hpp"
#include "suites/packs/plan.hpp"

namespace quantgate::benchlocal {
namespace {

constexpr const char* source = imported_source.data();

bool can_grade(const Json& row) {
  try {
    check_verifier(row["raw_scenario"]);
    return row["raw_response"]["choices"].is_array();
  } catch (const DataError&) {
    return false;  // a sandbox's, or a later benchlocal's
  }
}

class PackImport {
 public:
  PackImport(const Json& pack, Observations& observations)
      : pack_(pack), observations_(observations) {
    check_pack_name(pack.at("pack_id").text());
    plan_.revision = pack["version"].text_or("unversioned");
    plan_.whole_count = static_cast<size_t>(
        std::max<int64_t>({pack["catalog_scenario_count"].if_integer().value_or(0),
                           pack["scenario_count"].if_integer().value_or(0), 0}));
    if (const Json thinking = pack["thinking_enabled"]; !thinking.is_null()) {
      plan_.thinking = thinking.boolean();
    }
  }

  std::string id() const { return std::string(pack_prefix) + pack_["pack_id"].text(); }

  void run(int64_t repeats, size_t among) {
    const Json::Array rows = pack_["scenarios"].items_or_none();
    if (rows.empty() || pack_["skipped"] == Json(true)) {
      store("skipped", "benchlocal did not run it: " + pack_["status"].text_or("no status"));
      return;
    }
    plan_.repeats = static_cast<size_t>(repeats);
    plan_.among = among;
    for (const Json& row : rows) {
      add(row);
    }
    plan_.warnings = junk_warnings(scenarios_);
    if (!regraded_.empty()) {
      plan_.warnings.push_back("grading the stored replies again changed the verdict of " +
                               join(regraded_, ", "));
    }
    store("plan", to_json(plan_));
  }

 private:
  void store(const std::string& name, const Json& data) {
    if (!observations_.by_key.emplace(id() + "/" + name, data).second) {
      throw DataError(fmt::format("it has {} of {} twice", excerpt(name, 80), id()));
    }
  }

  // The row is the first attempt. Its retries are no samples.
  void add(const Json& row) {
    const std::string id = row.at("id").text();
    const auto repeat =
        static_cast<size_t>(std::max<int64_t>(row["repeat_index"].if_integer().value_or(1), 1));
    plan_.repeats = std::max(plan_.repeats, repeat);
    const bool gradable = can_grade(row);
    if (ids_.insert(id).second) {
      plan_.ids.push_back(id);
    }
    if (gradable && repeat == 1) {
      scenarios_.push_back(row["raw_scenario"]);
    }
    Exchange exchange{.expected = expected_verdict(),
                      .outcome = Json::Object{{"passed", row.at("passed").boolean()},
                                              {"failure_mode", row["failure_mode"]},
                                              {"detail", row["detail"]}}};
    const Grade stated = grade_verdict(exchange);
    if (stated.miss == Miss::infrastructure) {
      store(mishap_name(id, repeat), stated.benchlocal_mode + ": " + excerpt(stated.detail, 300));
      return;
    }
    if (row["raw_response"]["choices"].is_array()) {
      add_chunk(row["raw_response"].dump(), 0, exchange.reply);
    }
    if (gradable) {
      exchange.expected = expected_of(row["raw_scenario"]);
      if (grade_reply(exchange).passed() != stated.passed()) {
        regraded_.push_back(id);
      }
    }
    store(result_name(id, repeat), Json::Object{{"request", without_credentials(row["request"])},
                                                {"expected", exchange.expected},
                                                {"reply", to_json(exchange.reply)},
                                                {"outcome", exchange.outcome},
                                                {"turns", row["turn_count"].if_integer()}});
  }

  const Json& pack_;
  Observations& observations_;
  PackPlan plan_{.source = source};
  std::set<std::string> ids_;
  std::vector<Json> scenarios_;
  std::vector<std::string> regraded_;
};

Settings target_of(const Json& results) {
  Settings target;
  for (const auto& [ours, theirs] : std::map<std::string, std::string>{
           {"model", "model"}, {"thinking", "thinking_mode"}, {"benchlocal", "runner_version"}}) {
    if (results[theirs].is_text()) {
      target[ours] = {results[theirs].text(), source};
    }
  }
  try {
    target["url"] = {ServerUrl(results["endpoint"].text_or("")).shown(), source};
  } catch (const UsageError&) {
    // It may hold a password, and nothing needs it.
  }
  return target;
}

}  // namespace

ImportedResults import_results(const std::string& path) {
  try {
    const Json results = Json::parse(with_null_for_python_floats(read_text_file(path)));
    if (results["schema_version"] != Json("1") || results["packs"].items_or_none().empty()) {
      throw DataError(R"(it needs "schema_version": "1" and a list of "packs")");
    }
    if (const Json retried = results["retry_failed"];
        !retried.is_null() && retried != Json(false)) {
      throw DataError("it holds only the failures of another run, tried again, which is no sample");
    }
    ImportedResults imported{.target = target_of(results)};
    for (const Json& pack : results["packs"].items()) {
      PackImport one(pack, imported.observations);
      one.run(std::max<int64_t>(results["repeat"].if_integer().value_or(1), 1),
              results["packs"].items().size());
      imported.check_ids.push_back(one.id());
    }
    return imported;
  } catch (const DataError& error) {
    throw UsageError(
        fmt::format("cannot import {}: {}; give the JSON that benchlocal's --save-json wrote", path,
                    error.what()));
  }
}

}  // namespace quantgate::benchlocal
