#include "probes/layers/traffic.hpp"

#include <algorithm>
#include <optional>

#include "core/random.hpp"

namespace quantgate {
namespace {

using Kind = DeltaStep::Kind;

constexpr auto range_size = static_cast<int64_t>(tokens_in_a_range);

// Each request of a batch has a range of tokens to itself, so that a row tells whose it is. A
// prompt ends as an earlier passage goes, for some tokens: n-gram drafts are then right for a
// while, and then wrong.
EngineRequest request_of(size_t index, size_t length, size_t new_tokens, Random& random) {
  constexpr size_t matched = 5;
  constexpr size_t passage = matched + 7;
  std::vector<int64_t> prompt(length);
  std::ranges::generate(prompt, [&] { return random.below(tokens_in_a_range); });
  if (length > passage + matched) {
    const int64_t first = prompt[0];
    for (size_t i = 0; i < passage; ++i) {
      prompt[i] = (first + static_cast<int64_t>(i)) % range_size;
    }
    std::copy_n(prompt.begin(), matched, &prompt[length - matched]);
  }
  std::ranges::for_each(prompt,
                        [&](int64_t& id) { id += static_cast<int64_t>(index + 1) * range_size; });
  return {prompt, new_tokens};
}

struct Owner {
  size_t request;
  size_t chunk;
  size_t position;
};

using Requests = std::vector<std::shared_ptr<ServedRequest>>;

bool holds(const ServedRequest& request, const EngineStep& step, size_t row) {
  const auto position = static_cast<size_t>(step.positions[row]);
  return position < request.tokens.size() && request.tokens[position] == step.ids[row];
}

std::optional<size_t> request_at(const Requests& requests, const EngineStep& step, size_t row) {
  const auto index = static_cast<size_t>(step.ids[row] / range_size - 1);
  return index < requests.size() && holds(*requests[index], step, row) ? std::optional(index)
                                                                       : std::nullopt;
}

Kind kind_of(const ServedRequest& request, const ServedChunk& chunk) {
  if (chunk.start < request.prompt_size) {
    return Kind::prefill;
  }
  return chunk.ids.size() == 1 ? Kind::decode : Kind::drafts;
}

// Adds the step's chunks to their requests. A draft may be any token, so it goes by its position.
std::map<size_t, Owner> owners_in(const EngineStep& step, const Requests& requests) {
  std::map<size_t, Owner> owners;
  for (size_t row = 0; row < step.ids.size();) {
    const std::optional<size_t> index = request_at(requests, step, row);
    if (!index) {
      ++row;
      continue;
    }
    ServedRequest& request = *requests[*index];
    ServedChunk chunk{.start = static_cast<size_t>(step.positions[row])};
    for (; row < step.ids.size() &&
           static_cast<size_t>(step.positions[row]) == chunk.start + chunk.ids.size() &&
           request_at(requests, step, row).value_or(*index) == *index;
         ++row) {
      if (chunk.kept == chunk.ids.size() && holds(request, step, row)) {
        owners[row] = {*index, request.chunks.size(), chunk.start + chunk.kept++};
      }
      chunk.ids.push_back(step.ids[row]);
    }
    chunk.kind = kind_of(request, chunk);
    request.chunks.push_back(chunk);
  }
  // In a tree of drafts, the rows after the first branch have other ancestors.
  std::map<size_t, size_t> first_chunks;
  std::erase_if(owners, [&](const auto& entry) {
    const Owner& owner = entry.second;
    return first_chunks.try_emplace(owner.request, owner.chunk).first->second != owner.chunk;
  });
  for (const auto& [index, first] : first_chunks) {
    requests[index]->chunks.resize(first + 1);
  }
  return owners;
}

std::string path_of(const ServedChunk& chunk, bool in_graph) {
  const char* decoding = chunk.kind == Kind::decode ? "decode" : "drafts";
  const char* prefilling = chunk.start == 0 ? "prefill" : "chunked prefill";
  return std::string(chunk.kind == Kind::prefill ? prefilling : decoding) +
         (in_graph ? " in a graph" : "");
}

void count_drafts(const ServedRequest& request, ServedRows& rows) {
  for (const ServedChunk& chunk : request.chunks) {
    if (chunk.kind == Kind::drafts && chunk.start + chunk.ids.size() <= request.tokens.size()) {
      rows.accepted_drafts += chunk.kept - 1;
      rows.rejected_drafts += chunk.ids.size() - chunk.kept;
    }
  }
}

}  // namespace

std::vector<EngineBatch> batches_for(const EngineLimits& limits, size_t window, bool full,
                                     uint64_t seed) {
  constexpr size_t new_tokens = 12;
  Random random(seed, "layer traffic");
  const size_t room = std::max(limits.context, 64 + limits.drafts) - 2 * new_tokens - limits.drafts;
  const auto batch_of = [&](const std::vector<size_t>& lengths, size_t most_new) {
    EngineBatch batch;
    for (const size_t length : lengths) {
      const size_t count = std::max<size_t>(most_new - batch.size() % 3, 2);
      batch.push_back(request_of(batch.size(), std::clamp<size_t>(length, 1, room), count, random));
    }
    return batch;
  };
  std::vector<size_t> many(DesignedModel::token_ranges - 1);
  std::ranges::generate(many, [&] { return 2 + random.below(24); });

  // A little over whole steps, so that its last chunk is short.
  const size_t step = std::max<size_t>(limits.step_tokens, 1);
  const size_t least = std::max({window + 1, 2 * limits.page_size, size_t{full ? 65'536U : 2048U}});
  const size_t longest = (least + step - 1) / step * step + 21;
  const size_t near_an_edge = std::max<size_t>(limits.page_size, 32) - 3;  // of a page
  std::vector<EngineBatch> batches = {
      batch_of({37}, new_tokens),
      // Engines have sent prompts of these lengths down their decode path.
      batch_of({1}, 3), batch_of({1 + std::max<size_t>(limits.drafts, 1)}, 3),
      batch_of({130, 3, 19, 31, 64, 257, near_an_edge}, new_tokens), batch_of(many, 4),
      batch_of({longest, 20, 45}, new_tokens)};

  // Most of that long prompt again, for the prefix cache.
  EngineRequest again = batches.back().front();
  std::reverse(again.prompt.end() - 9, again.prompt.end());
  again.new_tokens = 3;
  batches.push_back({again});
  return batches;
}

void ServedRows::add(const EngineBatch& batch, const EngineTrace& trace) {
  Requests requests;
  for (size_t i = 0; i < batch.size(); ++i) {
    ServedRequest& request = *requests.emplace_back(
        std::make_shared<ServedRequest>(ServedRequest{batch[i].prompt, batch[i].prompt.size()}));
    request.tokens.insert(request.tokens.end(), trace.written[i].begin(), trace.written[i].end());
  }
  std::map<std::string, size_t> total;
  for (const EngineStep& step : trace.steps) {
    for (const auto& [tap, rows] : step.read) {
      total[tap] += rows.size();
    }
  }
  std::map<std::string, size_t> taken;
  for (const EngineStep& step : trace.steps) {
    const std::map<size_t, Owner> owners = owners_in(step, requests);
    std::set<size_t> in_step;
    for (const auto& [row, owner] : owners) {
      in_step.insert(owner.request);
      longest = std::max(longest, owner.position + 1);
    }
    largest_batch = std::max(largest_batch, in_step.size());
    ++steps;
    for (const auto& [tap, rows] : step.read) {
      ++steps_read[tap];
      for (const size_t row : rows) {
        const std::vector<float>& outputs = trace.outputs.at(tap);
        const size_t width = outputs.size() / total[tap];
        const float* first = &outputs[width * taken[tap]++];
        if (const auto found = owners.find(row); found != owners.end()) {
          const auto [index, chunk, position] = found->second;
          by_tap[tap].push_back({requests[index],
                                 chunk,
                                 position,
                                 path_of(requests[index]->chunks[chunk], step.in_graph),
                                 {first, first + width}});
        }
      }
    }
  }
  for (const std::shared_ptr<ServedRequest>& request : requests) {
    if (request->chunks.empty()) {
      throw RunError(
          "the taps did not see the tokens that the engine was sent; docs/limits.md names "
          "the versions that they have met");
    }
    count_drafts(*request, *this);
  }
}

}  // namespace quantgate
