#pragma once

#include <string>

#include "suites/packs/catalog.hpp"

// The archive that --context hides a task's facts in.
namespace quantgate {

// A count that follows any tokenizer's by a steady factor, which bytes do not.
int64_t rough_tokens(std::string_view text);

// Documents of that many rough tokens, with `text` among them, and a blank line after each.
std::string archive_around(const std::string& text, int64_t material, TaskRandom& rng);

// With no `material`, the facts and the question. Else the facts are one document, at a random
// depth, in that many rough tokens of others: logs, JSON, tables, mail, code, and the facts of
// other tasks of the same pack.
std::string prompt_for(const Task& task, const BuiltInPack& pack, int64_t material, Random random);

}  // namespace quantgate
