#include <gmock/gmock.h>

#include <filesystem>

#include "core/files.hpp"
#include "tests/support/product.hpp"

namespace quantgate::test {
namespace {

using testing::HasSubstr;

constexpr size_t mebibyte = size_t{1} << 20;

TEST(RecordFile, AWrongLargeFileIsRefusedFromItsFirstBytes) {
  const TempFolder folder;
  const std::string path = folder / "wrong";
  const std::string rows = repeated("{\"text\":\"a\"},\n", mebibyte / 8);
  for (const std::string& head :
       {std::string("GGUF\x03"), std::string("{\"checks\":["), rows, "[" + rows,
        R"({"options":{},"results":[)" + rows, R"({"schema":"other/1","checks":[)" + rows}) {
    write_file_atomically(path, head);
    std::filesystem::resize_file(path, 4096 * mebibyte);
    std::filesystem::remove(folder / "run.json.journal");
    std::filesystem::create_hard_link(path, folder / "run.json.journal");
    for (const Arguments& arguments :
         std::vector<Arguments>{{"report", path},
                                {"compare", path, path},
                                {"probe", "--resume", path},
                                {"probe", "--resume", folder / "run.json"}}) {
      const Finished run = run_quantgate(arguments);
      EXPECT_EQ(run.exit_code, 2);
      EXPECT_THAT(run.err, HasSubstr("does not begin like one")) << head.substr(0, 40);
    }
  }
}

TEST(RecordFile, ALargeRecordOpensWithAnyFieldFirst) {
  const TempFolder folder;
  RunRecord record = load_record(fixture_path("runs/schema-1-audit.json"));
  record.observations.by_key["long"] = repeated("\"}], \\", mebibyte / 4);
  const Json::Object fields = to_json(record).members();
  for (const auto& [name, value] : fields) {
    Json::Object rest = fields;
    rest.erase(name);
    write_file_atomically(folder / "run.json", "\xEF\xBB\xBF\r\n{\"note\": \"ours\", \"" + name +
                                                   "\" : " + value.dump_indented() + "," +
                                                   Json(rest).dump().substr(1));
    EXPECT_EQ(load_record(folder / "run.json").observations.by_key, record.observations.by_key)
        << name;
  }
}

}  // namespace
}  // namespace quantgate::test
