#include "gate/migration.hpp"

#include "core/errors.hpp"
#include "probes/migration.hpp"

namespace quantgate {
namespace {

// needle/recall had one length, which it reached to five sixths only.
Json with_rungs(const Json& plan) {
  const int64_t tokens = plan.at("tokens").integer();
  return with_default(plan, "rungs",
                      Json::Array{plan.at("sized_by_server").boolean() ? tokens / 6 * 5 : tokens});
}

void migrate_audit(Json::Object& observations) {
  for (auto& [key, stored] : observations) {
    if (key == "needle/recall/plan") {
      stored = with_rungs(stored);
    } else if (key.ends_with("/server-died")) {  // it had one request in flight
      stored = with_default(stored, "requests", Json::Array{stored["request"]});
    }
  }
}

// A comparison holds its baseline's observations.
void migrate_baseline(Json& baseline) {
  Json::Object members = baseline.members();
  Json::Object observations = baseline.at("observations").members();
  migrate_audit(observations);
  members["observations"] = observations;
  baseline = members;
}

}  // namespace

RunRecord migrated(RunRecord record) {
  try {
    migrate_probes(record);
    migrate_audit(record.observations.by_key);
    if (record.observations.contains("compare/baseline")) {
      migrate_baseline(record.observations.by_key["compare/baseline"]);
    }
  } catch (const DataError&) {
    // See the header.
  }
  return record;
}

}  // namespace quantgate
