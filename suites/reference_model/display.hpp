#pragma once

#include "core/record.hpp"
#include "suites/reference_model/diagnosis.hpp"

// What reference/server shows for its verdict.
namespace quantgate::reference_model {

// With what each explains scaled from a distance to KL, as the other figures are.
void show_fingerprints(Judgement& judgement, std::vector<FingerprintRow> rows,
                       const FirstLook& look);

// The distances, whole and by part, as metrics, bounds and a table.
void show_distances(Judgement& judgement, const Sample& sample, const FirstLook& look);

// The tokens that moved most, and the answer in which a script can see the gap.
void show_gap(Judgement& judgement, const Sample& sample, const FirstLook& look);

// The conditions that were met, and the size of each fault that is ruled out.
std::string reach_of(const Sample& sample, const FirstLook& look);

}  // namespace quantgate::reference_model
