#include "probes/attention/mask_recovery.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "probes/attention/calls.hpp"

namespace quantgate {
namespace {

// The channels before the segments'.
constexpr size_t past_the_end_channel = 0;
constexpr size_t unused_page_channel = 1;
constexpr size_t first_owner_channel = 2;
constexpr size_t first_segment_channel = 6;

using Cuts = std::vector<size_t>;

size_t mark_stride(size_t length) {
  return (length + 63) / 64;
}

double marks_in(size_t length) {
  const size_t marks = (length + mark_stride(length) - 1) / mark_stride(length);
  return static_cast<double>(marks);
}

Cuts first_cuts(const Visibility& visibility) {
  std::set<size_t> cuts = {0, 1, visibility.keys};
  const auto singles = [&](size_t first, size_t last) {
    for (size_t key = first - std::min<size_t>(first, 2); key < std::min(last + 3, visibility.keys);
         ++key) {
      cuts.insert(key);
    }
  };
  singles(visibility.position(0), visibility.keys);
  singles(visibility.first(0), visibility.first(visibility.queries - 1));
  for (size_t part = 1; part < 8; ++part) {
    cuts.insert(visibility.keys * part / 8);
  }
  return {cuts.begin(), cuts.end()};
}

// The two channels of a key, which is `offset` keys into a segment of `length`.
void encode_key(size_t offset, size_t length, float* pair) {
  pair[0] = offset % mark_stride(length) == 0 ? 1 : 0;
  pair[1] = offset % 7 == 6 ? 6 : -1;
}

Quantized blank_page(const PagedCache& cache) {
  return uniform(cache.format.encoding.block, cache.shape.page_size * cache.grid().groups, 0);
}

// Writes one sequence's V, with channels for `count` of its segments from `first` on.
void encode_positions(PagedAttention& call, size_t owner, const Cuts& cuts, size_t first,
                      size_t count) {
  const PagedShape& shape = call.cache.shape;
  const Sequence& sequence = call.sequences[owner];
  size_t segment = 0;
  size_t key = 0;
  for (const size_t page : sequence.pages) {
    Quantized values = blank_page(call.cache);
    for (size_t token = 0; token < shape.page_size; ++token, ++key) {
      float* row = &values.elements[token * shape.head_size];
      if (key >= sequence.keys) {
        row[past_the_end_channel] = 1;
        continue;
      }
      row[first_owner_channel + owner] = 1;
      segment += key == cuts[segment + 1] ? 1 : 0;
      if (segment >= first && segment < first + count) {
        encode_key(key - cuts[segment], cuts[segment + 1] - cuts[segment],
                   row + first_segment_channel + 2 * (segment - first));
      }
    }
    call.cache.store(Side::v, values, page * shape.page_size);
  }
}

void mark_unused_pages(PagedAttention& call) {
  const PagedShape& shape = call.cache.shape;
  Quantized marked = blank_page(call.cache);
  for (size_t token = 0; token < shape.page_size; ++token) {
    marked.elements[token * shape.head_size + unused_page_channel] = 1;
  }
  const std::vector<bool> used = slots_in_use(call);
  for (size_t slot = 0; slot < used.size(); slot += shape.page_size) {
    if (!used[slot]) {
      call.cache.store(Side::v, marked, slot);
    }
  }
}

// `channels` is one row of the output, with the segments of all passes end to end.
RecoveredRow decode_row(const std::vector<float>& channels, const Cuts& cuts, size_t owner,
                        size_t visible_keys) {
  const float* pairs = &channels[first_segment_channel];
  std::vector<double> weights;
  for (size_t i = 0; i + 1 < cuts.size(); ++i) {
    if (pairs[2 * i] > 0) {
      weights.push_back(pairs[2 * i] / marks_in(cuts[i + 1] - cuts[i]));
    }
  }
  std::ranges::sort(weights);
  const double unit =
      weights.empty() ? 1 / static_cast<double>(visible_keys) : weights[weights.size() / 2];
  const auto is = [&](float channel, double keys) {
    return std::abs(channel / unit - keys) < 0.25 + std::abs(keys) / 64;
  };

  RecoveredRow row{{},
                   unit * static_cast<double>(visible_keys),
                   channels[past_the_end_channel] / unit,
                   channels[unused_page_channel] / unit,
                   0};
  for (size_t channel = first_owner_channel; channel < first_segment_channel; ++channel) {
    row.other_sequences += channel == first_owner_channel + owner ? 0 : channels[channel] / unit;
  }
  for (size_t i = 0; i + 1 < cuts.size(); ++i) {
    const size_t length = cuts[i + 1] - cuts[i];
    const bool all = is(pairs[2 * i], marks_in(length)) &&
                     is(pairs[2 * i + 1], -static_cast<double>(length % 7));
    const Sight otherwise =
        is(pairs[2 * i], 0) && is(pairs[2 * i + 1], 0) ? Sight::none : Sight::partly;
    row.repeats = row.repeats || pairs[2 * i] / unit > 1.1 * marks_in(length) + 0.25;
    row.segments.push_back(all ? Sight::all : otherwise);
  }
  return row;
}

size_t count_visible(const Visibility& visibility, const Cuts& cuts, size_t query) {
  size_t count = 0;
  for (size_t i = 0; i + 1 < cuts.size(); ++i) {
    count += visibility.sees(query, cuts[i]) ? cuts[i + 1] - cuts[i] : 0;
  }
  return count;
}

void read_segments(KernelBackend& backend, PagedAttention& call,
                   std::vector<RecoveredMask>& masks) {
  const size_t size = call.cache.shape.head_size;
  const size_t per_pass = (size - first_segment_channel) / 2;
  const size_t segments =
      std::ranges::max(masks, {}, [](const RecoveredMask& mask) { return mask.cuts.size(); })
          .cuts.size() -
      1;
  std::vector<std::vector<float>> rows(call.q.size() / size);
  for (size_t first = 0; first < segments; first += per_pass) {
    for (size_t owner = 0; owner < masks.size(); ++owner) {
      encode_positions(call, owner, masks[owner].cuts, first, per_pass);
    }
    const std::vector<float> output = run_kernel(backend, call).values;
    for (size_t row = 0; row < rows.size(); ++row) {
      std::ranges::copy(std::span(output)
                            .subspan(row * size, size)
                            .subspan(first == 0 ? 0 : first_segment_channel),
                        std::back_inserter(rows[row]));
    }
  }
  auto next = rows.begin();
  for (size_t owner = 0; owner < masks.size(); ++owner) {
    RecoveredMask& mask = masks[owner];
    const Visibility visibility = call.visibility(call.sequences[owner]);
    mask.rows.clear();
    for (size_t row = 0; row < visibility.queries * call.q_heads; ++row) {
      mask.rows.push_back(decode_row(*next++, mask.cuts, owner,
                                     count_visible(visibility, mask.cuts, row / call.q_heads)));
    }
  }
}

// Cuts the first two partly seen runs of the first row that has any. False if there are none.
bool refine(RecoveredMask& mask) {
  std::set<size_t> cuts(mask.cuts.begin(), mask.cuts.end());
  size_t runs = 0;
  for (auto row = mask.rows.begin(); row != mask.rows.end() && runs == 0; ++row) {
    for (size_t i = 0; i < row->segments.size() && runs < 2; ++i) {
      const size_t length = mask.cuts[i + 1] - mask.cuts[i];
      if (row->segments[i] == Sight::partly && length > 1) {
        ++runs;
        for (size_t part = 1; part < 16; ++part) {
          cuts.insert(mask.cuts[i] + length * part / 16);
        }
      }
    }
  }
  mask.cuts.assign(cuts.begin(), cuts.end());
  return runs > 0;
}

}  // namespace

Sight RecoveredMask::seen(size_t row, size_t key) const {
  return rows[row].segments.at(std::ranges::upper_bound(cuts, key) - cuts.begin() - 1);
}

std::vector<RecoveredMask> recover_masks(KernelBackend& backend, PagedAttention call) {
  mark_unused_pages(call);
  std::vector<RecoveredMask> masks;
  masks.reserve(call.sequences.size());
  for (const Sequence& sequence : call.sequences) {
    masks.push_back({first_cuts(call.visibility(sequence))});
  }
  read_segments(backend, call, masks);
  // Four rounds take an eighth of 128K keys down to single ones.
  for (int round = 0; round < 4 && std::ranges::any_of(masks, refine); ++round) {
    read_segments(backend, call, masks);
  }
  return masks;
}

}  // namespace quantgate
