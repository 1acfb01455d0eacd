// Does each token go to its own slot, and does the rest of the cache stay as it was?
//
// A row (one head of one token of one side) spells its number in how many of its elements are not
// zero, which no change of scale or of element order can hide.

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"
#include "probes/common/cache_write.hpp"
#include "probes/common/rounding.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

constexpr size_t head_size = 128;
constexpr int64_t untouched = -1;
constexpr int64_t garbled = -2;

// Rows are numbered by token, then side, then head.
size_t row_number(size_t token, Side side, size_t head, size_t heads) {
  return (2 * token + static_cast<size_t>(side)) * heads + head;
}

// The first of each group is always the peak, which keeps every scale at 1.
void append_row(const BlockFormat& format, size_t number, std::vector<float>& rows) {
  for (size_t i = 0, left = number; i < head_size; ++i) {
    const bool counts = i % format.group_size != 0 && left > 0;
    left -= counts ? 1 : 0;
    rows.push_back(counts || i % format.group_size == 0 ? format.peak() : 0);
  }
}

int64_t read_row(const BlockFormat& format, const Quantized& stored, size_t row) {
  const auto groups = static_cast<int64_t>(head_size / format.group_size);
  const auto elements = std::span(stored.elements).subspan(row * head_size, head_size);
  const auto scales = std::span(stored.scales).subspan(row * groups, groups);
  const int64_t set = std::ranges::count_if(elements, [](float x) { return x != 0; });
  if (set == 0) {
    return std::ranges::count(scales, 1) == groups ? untouched : garbled;
  }
  return set < groups ? garbled : set - groups;
}

Json::Object write_some(Trials& trials, const CacheFormat& format, const PagedShape& shape,
                        const std::vector<int64_t>& slots, bool is_far) {
  const BlockFormat& block = format.encoding.block;
  PagedWrite write{.cache = {format, shape}, .slots = slots};
  write.pages_before = is_far ? pages_in_4_gib(write.cache) : 0;
  for (const Side side : both_sides) {
    write.cache.store(side, uniform(block, write.cache.grid().cells(), 0));
    for (size_t row = 0; row < slots.size() * shape.heads; ++row) {
      append_row(block, row_number(row / shape.heads, side, row % shape.heads, shape.heads),
                 side == Side::k ? write.k : write.v);
    }
  }
  const PagedCache written = run_writer(trials.backend, write);
  std::vector<int64_t> found(2 * shape.slots() * shape.heads);
  for (const Side side : both_sides) {
    const Quantized stored = written.load(side);
    for (size_t row = 0; row < shape.slots() * shape.heads; ++row) {
      found[row_number(row / shape.heads, side, row % shape.heads, shape.heads)] =
          read_row(block, stored, row);
    }
  }
  return {{"heads", shape.heads},
          {"page_size", shape.page_size},
          {"slots", slots},
          {"is_far", is_far},
          {"groups_over_bound", groups_over_bound(write, written)},
          {"rows_found", floats_to_json(std::vector<float>(found.begin(), found.end()))}};
}

void observe(Trials& trials) {
  const CacheFormat format = trials.backend.writer(trials.format);
  const auto add = [&](const std::string& name, const PagedShape& shape, size_t tokens, auto choose,
                       bool is_far = false) {
    trials.run(name, [&](Random& random) {
      const std::vector<size_t> shuffled = random.permutation(shape.slots());
      std::vector<int64_t> slots;
      slots.reserve(tokens);
      for (size_t i = 0; i < tokens; ++i) {
        slots.push_back(choose(static_cast<int64_t>(i), static_cast<int64_t>(shuffled[i])));
      }
      return write_some(trials, format, shape, slots, is_far);
    });
  };
  add("shuffled slots", {3, 16, 3, head_size}, 19, [](int64_t, int64_t any) { return any; });
  add("a run across pages", {3, 32, 1, head_size}, 53, [](int64_t i, int64_t) { return 27 + i; });
  add("one token, in the last slot", {2, 16, 8, head_size}, 1, [](int64_t, int64_t) { return 31; });
  add("slots of -1", {3, 16, 4, head_size}, 8,
      [](int64_t i, int64_t any) { return i % 3 == 2 ? -1 : any; });
  // Last, and at the first case's shape, so that only the pool can explain a failure here.
  if (trials.backend.writes_far_pages(trials.format)) {
    add(
        "4 GiB into the pool", {3, 16, 3, head_size}, 19, [](int64_t, int64_t any) { return any; },
        true);
  }
}

// The rows of one case: what each should hold, and what it does.
class RowMap {
 public:
  explicit RowMap(const Json& seen)
      : heads_(size_at(seen, "heads")), page_size_(size_at(seen, "page_size")) {
    for (const float row : floats_from_json(seen.at("rows_found"))) {
      found_.push_back(row >= garbled && row < head_size ? static_cast<int64_t>(row) : garbled);
    }
    if (heads_ * page_size_ == 0 || found_.size() % (2 * heads_ * page_size_) != 0) {
      throw DataError("its rows disagree with its shape");
    }
    wanted_.assign(found_.size(), untouched);
    for (const Json& slot : seen.at("slots").items()) {
      slots_.push_back(slot.integer());
      if (slots_.back() >= static_cast<int64_t>(found_.size() / (2 * heads_))) {
        throw DataError("a slot is outside its cache");
      }
      for (size_t part = 0; part < 2 * heads_ && slots_.back() >= 0; ++part) {
        wanted_[slots_.back() * 2 * heads_ + part] =
            static_cast<int64_t>((slots_.size() - 1) * 2 * heads_ + part);
      }
    }
    for (size_t row = 0; row < found_.size(); ++row) {
      if (found_[row] != wanted_[row]) {
        wrong_.push_back(row);
      }
    }
  }

  size_t wrong() const { return wrong_.size(); }

  Finding explain() const {
    const auto all = [&](auto test) { return std::ranges::all_of(wrong_, test); };
    const size_t first = wrong_.front();
    if (all([&](size_t row) { return found_[row] == untouched; })) {
      return {"unwritten"_cause, fmt::format("{} rows are never written, such as {} of {}", wrong(),
                                             name(wanted_[first], "token"), slots_.size())};
    }
    if (all([&](size_t row) { return wanted_[row] == untouched; })) {
      const size_t token = found_[first] < 0 ? slots_.size() : found_[first] / (2 * heads_);
      if (token < slots_.size() && slots_[token] < 0) {
        return {"slot-mapping"_cause,
                fmt::format("a token whose slot is -1 is written, to {}", name(first, "slot"))};
      }
      return {"overrun"_cause,
              fmt::format("{} rows that no token was sent to have changed, such as {}", wrong(),
                          name(first, "slot"))};
    }
    if (all([&](size_t row) {
          return found_[row] == wanted_[row / heads_ % 2 == 0 ? row + heads_ : row - heads_];
        })) {
      return {"slot-mapping"_cause, "K and V have changed places"};
    }
    if (all([&](size_t row) { return found_[row] == wanted_[transposed(row, heads_)]; }) ||
        all([&](size_t row) { return found_[row] == wanted_[transposed(row, page_size_)]; })) {
      return {"row-order"_cause,
              "a page's rows are in the other order: head by head (HND) for token by token (NHD), "
              "or the reverse"};
    }
    for (const size_t row : wrong_) {
      if (const size_t home = std::ranges::find(wanted_, found_[row]) - wanted_.begin();
          found_[row] >= 0 && home < wanted_.size()) {
        const bool moved = found_[home] != wanted_[home] && wanted_[row] == untouched;
        if (moved || std::ranges::is_permutation(found_, wanted_)) {
          return {"slot-mapping"_cause,
                  fmt::format("{} rows are wrong: what belongs in {} is in {}", wrong(),
                              name(home, "slot"), name(row, "slot"))};
        }
      }
    }
    return {no_cause,
            fmt::format("{} rows hold something else, such as {}", wrong(), name(first, "slot"))};
  }

 private:
  std::string name(size_t row, std::string_view noun) const {
    return fmt::format("{} head {} of {} {}", name_of(both_sides.at(row / heads_ % 2)),
                       row % heads_, noun, row / (2 * heads_));
  }

  // The row's counterpart when a page's side is taken as `width` columns, and transposed.
  size_t transposed(size_t row, size_t width) const {
    const size_t slot = row / (2 * heads_);
    const size_t in_page = slot % page_size_ * heads_ + row % heads_;
    const size_t rows = page_size_ * heads_;
    const size_t other = in_page % width * (rows / width) + in_page / width;
    return row_number(slot - slot % page_size_ + other / heads_, both_sides.at(row / heads_ % 2),
                      other % heads_, heads_);
  }

  size_t heads_;
  size_t page_size_;
  std::vector<int64_t> slots_;
  std::vector<int64_t> wanted_;
  std::vector<int64_t> found_;
  std::vector<size_t> wrong_;
};

Judgement judge(const Cases& cases) {
  Judgement judgement{.verdict = Verdict::pass,
                      .summary = "each token is in its slot, and nothing else changes",
                      .bounds = {{"wrong_rows", {0, "the slots that the writer was given"}}}};
  for (const Json& seen : cases) {
    const RowMap map(seen);
    judgement.metrics["wrong_rows"] = static_cast<double>(map.wrong());
    if (map.wrong() > 0) {
      Finding finding = map.explain();
      if (seen["is_far"] == Json(true)) {
        finding = {"pool-offset"_cause,
                   finding.text + ", though the start of the pool is written rightly"};
      }
      finding.text += fmt::format(" ({})", seen.at("case").text());
      return failed(finding, judgement);
    }
  }
  for (const Json& seen : cases) {
    if (const int64_t wrong = seen["groups_over_bound"].if_integer().value_or(0); wrong > 0) {
      return failed({no_cause, fmt::format("each token is in its slot, but {} over the bound ({})",
                                           count_of(wrong, "group is", "groups are"),
                                           seen.at("case").text())},
                    judgement);
    }
  }
  return judgement;
}

}  // namespace

ProbeKind kv_write_slots() {
  return {"kv-write/slots",
          "Each token goes to its slot, and no other slot changes",
          "Writer slots: shuffled, across pages, and the last one.",
          observe,
          judge,
          Needs::nothing,
          2};
}

}  // namespace quantgate
