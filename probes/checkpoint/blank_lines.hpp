#pragma once

#include "runners/checkpoint/weight_reader.hpp"

namespace quantgate {

// How much of a matrix holds nothing: zeros, or the bytes of a hole in a file.
struct BlankLines {
  size_t rows = 0;
  size_t columns = 0;
  bool is_all = false;      // as far as it was read
  bool is_sampled = false;  // and the counts are of the sample
  double rms = 0;
  double mean = 0;  // only of a weight with zero points
};

// Reads `sample` rows that are spread over the matrix, or columns if it is stored so. If
// `counts_exactly`, reads them all where the sample is blank in part.
BlankLines find_blank_lines(WeightReader& reader, const WeightLayout& layout, size_t expert,
                            size_t sample, bool counts_exactly);

}  // namespace quantgate
