// libFuzzer's way in. FUZZ_TARGET names the target; scripts/fuzz sets it.

#include <algorithm>
#include <cstdint>

#include "core/environment.hpp"
#include "core/errors.hpp"
#include "core/json.hpp"
#include "core/random.hpp"
#include "fuzz/targets.hpp"

using namespace quantgate;

namespace {

// NOLINTNEXTLINE(misc-no-recursion): no deeper than Json::max_depth
Json with_one_change(const Json& value, Random& random) {
  static const Json::Array odd = Json::parse(R"([null, true, 0, -1, 1, 0.5, 70000, 1e300, -1e300,
    9223372036854775807, -9223372036854775808, "", "\u001b<x>", [], {}, [null], [[]]])")
                                     .items();
  const bool goes_deeper = random.below(10) > 0;
  if (Json::Array items = value.items_or_none(); goes_deeper && !items.empty()) {
    const auto item = items.begin() + static_cast<ptrdiff_t>(random.below(items.size()));
    *item = with_one_change(*item, random);
    items.erase(item, item + (random.below(16) == 0 ? 1 : 0));
    return items;
  }
  if (Json::Object members = value.is_object() ? value.members() : Json::Object();
      goes_deeper && !members.empty()) {
    // A record's judges read its observations, and are most of what can go wrong.
    const auto member =
        members.contains("observations") && random.below(2) == 0
            ? members.find("observations")
            : std::next(members.begin(), static_cast<ptrdiff_t>(random.below(members.size())));
    member->second = with_one_change(member->second, random);
    if (random.below(16) == 0) {
      members.erase(member);
    }
    return members;
  }
  return random.pick(odd);
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const fuzz::Target target = fuzz::targets().at(environment_variable("FUZZ_TARGET"));
  target({reinterpret_cast<const char*>(data), size});
  return 0;
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

// Changed bytes seldom leave a document that parses, so three times in four one value is changed.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  Random random(seed, "mutation");
  try {
    if (random.below(4) > 0) {
      const Json document = Json::parse({reinterpret_cast<const char*>(data), size});
      if (const std::string text = with_one_change(document, random).dump(); text.size() <= room) {
        std::ranges::copy(text, data);
        return text.size();
      }
    }
  } catch (const DataError&) {
    // It is no JSON.
  }
  return LLVMFuzzerMutate(data, size, room);
}
