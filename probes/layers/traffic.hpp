#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "reference/delta_rule.hpp"
#include "runners/layers/tapped_engine.hpp"

// What a tapped engine is asked, and which of its rows belong to which request.
namespace quantgate {

// Those of one batch, which is answered before the next is sent.
using EngineBatch = std::vector<EngineRequest>;

// `window` is the widest of any layer, or 0.
std::vector<EngineBatch> batches_for(const EngineLimits& limits, size_t window, bool full,
                                     uint64_t seed);

// A request's rows in one step.
struct ServedChunk {
  size_t start;
  std::vector<int64_t> ids;
  size_t kept;  // the rest are drafts that were rejected
  DeltaStep::Kind kind;
};

struct ServedRequest {
  std::vector<int64_t> tokens;  // the prompt's, and those that were written
  size_t prompt_size;
  std::vector<ServedChunk> chunks;  // a cached prefix has none
};

// A layer's output for one token.
struct ServedRow {
  std::shared_ptr<const ServedRequest> request;
  size_t chunk;
  size_t position;
  std::string path;  // "drafts in a graph"
  std::vector<float> output;

  const ServedChunk& its_chunk() const { return request->chunks[chunk]; }
  size_t table_row() const { return request->tokens[position] % tokens_in_a_range; }
};

struct ServedRows {
  // Rows of rejected drafts are left out, since nothing depends on them. Throws RunError if the
  // trace does not fit the batch.
  void add(const EngineBatch& batch, const EngineTrace& trace);

  std::map<std::string, std::vector<ServedRow>> by_tap;
  std::map<std::string, size_t> steps_read;  // by tap
  size_t steps = 0;
  size_t longest = 0;
  size_t largest_batch = 0;
  size_t accepted_drafts = 0;
  size_t rejected_drafts = 0;
};

}  // namespace quantgate
