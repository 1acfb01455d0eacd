// The one file that includes Boost.Math.

#include "core/distributions.hpp"

#include <boost/math/distributions/binomial.hpp>
#include <boost/math/distributions/normal.hpp>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>

namespace quantgate {
namespace {

// long double differs between processors, and a saved run must get the same verdicts on all.
using InDoubles = boost::math::policies::policy<boost::math::policies::promote_double<false>>;
using Student = boost::math::students_t_distribution<double, InDoubles>;
using Binomial = boost::math::binomial_distribution<double, InDoubles>;

}  // namespace

double normal_bound(double tail) {
  return quantile(complement(boost::math::normal_distribution<double, InDoubles>(), tail));
}

double student_bound(double tail, double degrees_of_freedom) {
  return quantile(complement(Student(degrees_of_freedom), tail));
}

double binomial_mass(double hits, double trials, double rate) {
  return pdf(Binomial(trials, rate), hits);
}

double binomial_tail(double hits, double trials, double rate) {
  return hits <= 0 ? 1 : cdf(complement(Binomial(trials, rate), hits - 1));
}

}  // namespace quantgate
