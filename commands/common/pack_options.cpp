#include "commands/common/pack_options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "core/errors.hpp"
#include "core/flag_table.hpp"
#include "suites/packs/catalog.hpp"
#include "suites/packs/plan.hpp"

namespace quantgate {
namespace {

using benchlocal::PackFile;

bool asks_for_packs(const Options& options) {
  return options.has(flag::pack) || options.has(flag::scenarios) || options.has(flag::context);
}

std::vector<PackFile> read_packs(const Options& options) {
  std::vector<PackFile> packs;
  for (const std::string& path : options[flag::pack]) {
    std::error_code unreadable;
    if (std::ranges::count(built_in_packs(), path, &BuiltInPack::name) > 0 &&
        !std::filesystem::is_regular_file(path, unreadable)) {
      throw UsageError(
          fmt::format("--pack takes a file, and {0} is built in; give --only pack/{0}", path));
    }
    PackFile pack = benchlocal::read_pack_file(path);
    if (std::ranges::count(packs, pack.name, &PackFile::name) > 0) {
      throw UsageError(
          fmt::format("two packs are called {}; give {} another \"pack_id\"", pack.name, path));
    }
    packs.push_back(std::move(pack));
  }
  return packs;
}

void assign_sandbox(std::vector<PackFile>& packs, const std::string& given) {
  const std::string name = given.substr(0, given.find('='));
  const bool named = name != given && name.find_first_of(":/") == std::string::npos;
  const auto is_meant = [&](const PackFile& pack) {
    return pack.needs_sandbox() && (!named || pack.name == name);
  };
  if (std::ranges::count_if(packs, is_meant) != 1) {
    throw UsageError(
        "a --sandbox-url does not belong to exactly one --pack that needs a sandbox; give "
        "PACK_ID=URL, as in bugfind-15=localhost:9001");
  }
  std::ranges::find_if(packs, is_meant)->sandbox_url =
      ServerUrl(named ? given.substr(name.size() + 1) : given).shown();
}

}  // namespace

PackOptions pack_options(const Options& options) {
  if (options.has(flag::pack) && (options.has(flag::scenarios) || options.has(flag::context))) {
    throw UsageError(
        "--scenarios and --context shape the built-in packs, and --pack runs a file as it is; give "
        "one or the other");
  }
  PackOptions chosen{.wanted = asks_for_packs(options),
                     .scenarios = options[flag::scenarios],
                     .repeats = static_cast<size_t>(options[flag::repeat].value_or(1)),
                     .context = options[flag::context].value_or(0),
                     .files = read_packs(options)};
  for (const std::string& given : options[flag::sandbox_url]) {
    if (given.find_first_of("@?") != std::string::npos) {
      throw UsageError(
          "a --sandbox-url has a password or a query, which would be stored; leave it out");
    }
    assign_sandbox(chosen.files, given);
  }
  return chosen;
}

bool only_packs_run(const Options& options) {
  if (options.has(flag::only)) {
    // A comparison's own rows draw on the checks that its baseline ran with these flags.
    return std::ranges::all_of(options[flag::only], [](const std::string& glob) {
      return glob.starts_with(pack_prefix) || glob.starts_with("paired/") ||
             glob.starts_with("compare/");
    });
  }
  return asks_for_packs(options) && !options.has(flag::profile) && !options.has(flag::soak) &&
         !options.has(flag::request);
}

}  // namespace quantgate
