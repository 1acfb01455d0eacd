#include "runners/reference_model/scorer.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "reference/format_json.hpp"
#include "runners/checkpoint/gguf.hpp"
#include "runners/kernels/adapter/python_launch.hpp"
#include "runners/reference_model/twin_formats.hpp"
#include "runners/secrets/redaction.hpp"

namespace quantgate {
namespace {

using namespace std::chrono_literals;

constexpr size_t longest_reply = size_t{256} << 20;

// It reports after each step of each layer.
constexpr auto longest_silence = 1h;

constexpr const char* how_to_start =
    "give --python an interpreter that has PyTorch and transformers; docker exec needs -i, and no "
    "-t";

StoredModel open_model(const Scorer::Launch& launch) try {
  return StoredModel(launch.model, launch.ggml_library);
} catch (const UsageError& error) {
  throw CheckError(error.what());
}

}  // namespace

Scorer::Scorer(const Launch& launch) try : model_(open_model(launch)), weights_(model_) {
  if (model_.quantization.transforms_weights) {
    throw CheckError(fmt::format(
        "{} declares rotations or other transforms, which the reference does not apply; use "
        "quantgate compare with a baseline",
        launch.model));
  }
  const PythonLaunch python(launch.python, "scorer_server");
  child_ = std::make_unique<ChildProcess>(python.command);
  child_->send(python.preamble);
  Json::Object opened = ask("open", opening(launch.device)).members();
  weights_.expect_exactly(opened["weights"].texts());
  opened.erase("weights");
  description_ = opened;
} catch (const UsageError& error) {
  throw CheckError(error.what());
} catch (const DataError& error) {
  throw CheckError(fmt::format("cannot read {}: {}; mend it", launch.model, error.what()));
}

Json::Object Scorer::opening(const std::string& device) const {
  const Checkpoint& checkpoint = model_.checkpoint;
  Json::Object formats;
  for (const auto& [name, format] : twin_formats()) {
    formats[name] = format_to_json(format);
  }
  const Json tie = model_.config.text["tie_word_embeddings"];
  Json::Object request{{"device", device},
                       {"formats", formats},
                       {"config", checkpoint.config},
                       {"gguf", checkpoint.gguf_metadata},
                       {"has_head", weights_.has("lm_head") || tie == Json(false)},
                       {"has_rope_factors", weights_.has("rope_freqs")},
                       {"kv_scales", weights_.kv_scales()}};
  if (checkpoint.ggml) {
    request["tokens"] = gguf_texts(checkpoint, "tokenizer.ggml.tokens");
    request["merges"] = gguf_texts(checkpoint, "tokenizer.ggml.merges");
    return request;
  }
  const std::string path = checkpoint.folder + "/tokenizer.json";
  if (std::error_code unreadable; !std::filesystem::exists(path, unreadable)) {
    throw CheckError(fmt::format("there is no {}; copy it from the original model", path));
  }
  request["tokenizer"] = read_text_file(path);
  return request;
}

Json Scorer::ask(const std::string& operation, Json::Object request,
                 const std::function<void(double)>& on_progress) try {
  request["operation"] = operation;
  child_->send(Json(request).dump() + '\n');
  while (true) {
    const std::string line =
        child_->read_line(longest_reply, std::chrono::steady_clock::now() + longest_silence);
    if (!line.starts_with('{')) {
      continue;  // a container's banner
    }
    const Json reply = Json::parse(line);
    if (reply["need"].is_object()) {
      child_->send(weights_.serve(reply["need"]));
    } else if (reply["cannot_run"].is_text()) {
      throw CheckError(excerpt(without_secrets(reply["cannot_run"].text()), 600));
    } else if (!reply["progress"].if_number()) {
      return reply.at("result");
    } else if (on_progress) {
      on_progress(reply["progress"].number());
    }
  }
} catch (const DataError& error) {
  throw CheckError(
      fmt::format("the reference model's reply is malformed: {}; {}", error.what(), how_to_start));
} catch (const ChildProcess::Stopped&) {
  const std::string ending = child_->stop(2s);
  const std::string output(trim(without_secrets(child_->take_stderr())));
  throw CheckError(fmt::format(
      "the reference model's Python {}{}; {}", ending,
      output.empty() ? "" : ", saying: " + excerpt(output.substr(output.rfind('\n') + 1), 400),
      description_.is_null() ? how_to_start : "if memory ran out, free some and add --resume"));
}

}  // namespace quantgate
