#pragma once

#include <string>
#include <vector>

#include "core/check.hpp"
#include "suites/scan/transcripts.hpp"

// `quantgate scan`: a check for each saved transcript. Past some number of one verdict, a file's
// others are counted in one check, so that memory does not grow with the file.
namespace quantgate {

struct ScanOptions {
  TranscriptOptions reading;
  std::vector<std::string> only;      // globs; none is all
  std::vector<std::string> expected;  // ids and globs of expected failures, which must find a check
};

struct Scanned {
  std::vector<std::string> ids;          // in order: FILE, or FILE#N where a file has several
  std::vector<std::string> counted_ids;  // those of them that count many, as FILE#other-fail does
  Observations observations;             // what the detector found, not the text
};

// Throws UsageError, also when no file holds a transcript.
Scanned scan_files(const std::vector<std::string>& paths, const ScanOptions& options);

Check scan_check(const std::string& id);

}  // namespace quantgate
