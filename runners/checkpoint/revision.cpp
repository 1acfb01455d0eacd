#include <filesystem>
#include <fstream>
#include <set>

#include "core/text.hpp"
#include "runners/checkpoint/checkpoint.hpp"

namespace quantgate {
namespace {

namespace fs = std::filesystem;

bool is_commit(std::string_view text) {
  return text.size() == 40 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

// The first of a small file's lines that ends so; empty if there is none.
std::string line_of(const fs::path& path, const std::string& ending = "") {
  std::error_code unreadable;
  if (!fs::is_regular_file(path, unreadable) || fs::file_size(path, unreadable) > (1 << 20)) {
    return "";
  }
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (trim(line).ends_with(ending)) {
      return std::string(trim(line));
    }
  }
  return "";
}

std::string git_head(const fs::path& git) {
  std::string head = line_of(git / "HEAD");
  if (!head.starts_with("ref: ")) {
    return head;
  }
  const std::string loose = line_of(git / head.substr(5));
  return loose.empty() ? line_of(git / "packed-refs", head.substr(4)).substr(0, 40) : loose;
}

}  // namespace

Setting revision_of(const Checkpoint& checkpoint) {
  std::error_code unreadable;
  const fs::path folder = fs::canonical(checkpoint.folder, unreadable);
  if (folder.parent_path().filename() == "snapshots" && is_commit(folder.filename().string())) {
    return {folder.filename(), "the folder's name in the Hub's cache"};
  }
  // Shards that were downloaded at different times may come from several.
  std::set<std::string> commits;
  for (const std::string& shard : checkpoint.shards) {
    if (const std::string commit =
            line_of(folder / ".cache/huggingface/download" / (shard + ".metadata"));
        is_commit(commit)) {
      commits.insert(commit);
    }
  }
  if (!commits.empty()) {
    return {join({commits.begin(), commits.end()}, ", "), ".cache/huggingface/download"};
  }
  if (const std::string commit = git_head(folder / ".git"); is_commit(commit)) {
    return {commit, ".git/HEAD"};
  }
  const std::string commit = checkpoint.config["_commit_hash"].text_or("");
  return is_commit(commit) ? Setting{commit, "config.json"} : Setting{"unknown", "the folder"};
}

}  // namespace quantgate
