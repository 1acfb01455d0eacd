#include "core/evidence.hpp"

#include <tuple>

#include "core/errors.hpp"

namespace quantgate {
namespace {

constexpr bool or_null = true;

template <class Member>
struct Field {
  const char* key;
  Member member;
  bool is_null_if_unset = false;
};

template <class Member, class... Rest>
Field(const char*, Member, Rest...) -> Field<Member>;

template <class T>
constexpr std::tuple<> fields;

template <>
constexpr auto fields<LeftOpen> = std::tuple(Field{"verdict", &LeftOpen::verdict},
                                             Field{"summary", &LeftOpen::summary});

template <>
constexpr auto fields<ScaleMapShape> = std::tuple(Field{"tokens", &ScaleMapShape::tokens},
                                                  Field{"heads", &ScaleMapShape::heads},
                                                  Field{"head_size", &ScaleMapShape::head_size});

template <>
constexpr auto fields<NeedlesAtDepth> = std::tuple(Field{"depth", &NeedlesAtDepth::depth},
                                                   Field{"found", &NeedlesAtDepth::found},
                                                   Field{"asked", &NeedlesAtDepth::asked});

template <>
constexpr auto fields<NeedlesAtLength> = std::tuple(Field{"length", &NeedlesAtLength::length},
                                                    Field{"depths", &NeedlesAtLength::depths});

template <>
constexpr auto fields<SelfTestCell> = std::tuple(Field{"probe", &SelfTestCell::probe},
                                                 Field{"result", &SelfTestCell::result});

template <>
constexpr auto fields<ArmRow> = std::tuple(
    Field{"name", &ArmRow::name}, Field{"role", &ArmRow::role}, Field{"verdict", &ArmRow::verdict},
    Field{"cause", &ArmRow::cause, or_null}, Field{"kl", &ArmRow::kl, or_null},
    Field{"expected_kl", &ArmRow::expected_kl, or_null},
    Field{"capacity_gain", &ArmRow::capacity_gain}, Field{"knobs", &ArmRow::knobs},
    Field{"settings", &ArmRow::settings});

template <>
constexpr auto fields<FingerprintRow> = std::tuple(Field{"mechanism", &FingerprintRow::mechanism},
                                                   Field{"share", &FingerprintRow::share},
                                                   Field{"error", &FingerprintRow::error},
                                                   Field{"explained", &FingerprintRow::explained},
                                                   Field{"is_named", &FingerprintRow::is_named});

template <>
constexpr auto fields<MovedToken> = std::tuple(Field{"after", &MovedToken::after},
                                               Field{"token", &MovedToken::token},
                                               Field{"reference", &MovedToken::reference},
                                               Field{"twin", &MovedToken::twin},
                                               Field{"server", &MovedToken::server});

template <>
constexpr auto fields<Evidence> = std::tuple(
    Field{"cause", &Evidence::cause}, Field{"symptom", &Evidence::symptom},
    Field{"other_causes", &Evidence::other_causes}, Field{"left_open", &Evidence::left_open},
    Field{"expected_failure", &Evidence::expected_failure},
    Field{"unexpected_pass", &Evidence::unexpected_pass},
    Field{"failed_control", &Evidence::failed_easy_task}, Field{"table", &Evidence::table},
    Field{"figure", &Evidence::figure}, Field{"partings", &Evidence::forks},
    Field{"warnings", &Evidence::warnings}, Field{"log_tail", &Evidence::log_tail},
    Field{"stderr", &Evidence::adapter_stderr}, Field{"file", &Evidence::file},
    Field{"case", &Evidence::case_name}, Field{"saved_case", &Evidence::saved_case},
    Field{"rerun_only", &Evidence::rerun_only}, Field{"passes_alone", &Evidence::passes_alone},
    Field{"observation", &Evidence::observation}, Field{"unit", &Evidence::unit},
    Field{"start", &Evidence::start}, Field{"leaks", &Evidence::leaks},
    Field{"misses", &Evidence::misses}, Field{"miscopies", &Evidence::miscopies},
    Field{"faults", &Evidence::faults}, Field{"broken", &Evidence::broken},
    Field{"requests_in_flight", &Evidence::requests_in_flight},
    Field{"scenarios", &Evidence::scenarios}, Field{"shape", &Evidence::shape},
    Field{"source_of_cell", &Evidence::source_of_cell},
    Field{"first_wrong_row", &Evidence::first_wrong_row}, Field{"by_depth", &Evidence::by_depth},
    Field{"by_length", &Evidence::by_length}, Field{"under_load", &Evidence::under_load},
    Field{"arms", &Evidence::arms}, Field{"fingerprints", &Evidence::fingerprints},
    Field{"moved_tokens", &Evidence::moved_tokens}, Field{"gap", &Evidence::gap},
    Field{"kernel", &Evidence::kernel}, Field{"planted_cause", &Evidence::planted_cause},
    Field{"named_as", &Evidence::named_as}, Field{"probes", &Evidence::probes},
    Field{"gaps", &Evidence::gaps}, Field{"used_a_control", &Evidence::used_a_control});

template <class T, class Visit>
void for_each_field(Visit visit) {
  std::apply([&](const auto&... field) { (visit(field), ...); }, fields<T>);
}

template <class T, template <class...> class Of>
constexpr bool is_a = false;
template <template <class...> class Of, class... Items>
constexpr bool is_a<Of<Items...>, Of> = true;

template <class T>
constexpr bool has_fields = std::tuple_size_v<std::remove_const_t<decltype(fields<T>)>> > 0;

template <class T>
Json encode(const T& value) {
  if constexpr (is_a<T, std::optional>) {
    return value ? encode(*value) : Json();
  } else if constexpr (is_a<T, std::vector>) {
    Json::Array items;
    items.reserve(value.size());
    for (const auto& item : value) {
      items.push_back(encode(item));
    }
    return items;
  } else if constexpr (std::is_same_v<T, DriftAtLength>) {
    return with_default(value.figures, "prompt_tokens", value.prompt_tokens);
  } else if constexpr (has_fields<T>) {
    Json::Object members;
    for_each_field<T>([&](const auto& field) {
      if (const Json part = encode(value.*field.member);
          !part.is_null() || field.is_null_if_unset) {
        members[field.key] = part;
      }
    });
    return members;
  } else {
    return value;
  }
}

// Throws DataError.
template <class T>
T decode(const Json& json) {
  T value{};
  if constexpr (is_a<T, std::optional>) {
    if (!json.is_null()) {
      value = decode<typename T::value_type>(json);
    }
  } else if constexpr (is_a<T, std::vector>) {
    for (const Json& item : json.items()) {
      value.push_back(decode<typename T::value_type>(item));
    }
  } else if constexpr (is_a<T, std::map>) {
    for (const auto& [key, member] : json.members()) {
      value[key] = decode<typename T::mapped_type>(member);
    }
  } else if constexpr (std::is_same_v<T, DriftAtLength>) {
    value = {json.at("prompt_tokens").integer(), decode<Figures>(json)};
    value.figures.erase("prompt_tokens");
  } else if constexpr (has_fields<T>) {
    for_each_field<T>([&](const auto& field) {
      value.*field.member = decode<std::decay_t<decltype(value.*field.member)>>(json[field.key]);
    });
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = json.text();
  } else if constexpr (std::is_same_v<T, bool>) {
    value = json.boolean();
  } else if constexpr (std::is_same_v<T, int64_t>) {
    value = json.integer();
  } else if constexpr (std::is_same_v<T, double>) {
    value = json.number();
  } else {
    value = json;
  }
  return value;
}

}  // namespace

Json to_json(const Evidence& evidence) {
  Json::Object all = evidence.details;
  all.merge(encode(evidence).members());
  return all;
}

Evidence evidence_from_json(const Json& json) {
  Evidence evidence{.details = json.members()};
  for_each_field<Evidence>([&](const auto& field) {
    auto& part = evidence.*field.member;
    try {
      part = decode<std::decay_t<decltype(part)>>(json[field.key]);
    } catch (const DataError&) {
      return;
    }
    if (part && encode(part) == json[field.key]) {
      evidence.details.erase(field.key);
    }
  });
  return evidence;
}

}  // namespace quantgate
