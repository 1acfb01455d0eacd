#pragma once

namespace quantgate {

// The value that is exceeded with this chance.
double normal_bound(double tail);
double student_bound(double tail, double degrees_of_freedom);

// The chance of exactly `hits`, and of at least that many.
double binomial_mass(double hits, double trials, double rate);
double binomial_tail(double hits, double trials, double rate);

}  // namespace quantgate
