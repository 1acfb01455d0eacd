#pragma once

#include "suites/reference_model/distance.hpp"

// Noise has no direction, and a fault has one: the shift of the logits when it is replayed.
namespace quantgate::reference_model {

// How much of one fingerprint the server carries.
struct Share {
  double value = 0;
  double error = 0;
  double size = 0;  // the distance of the whole fingerprint

  double t() const { return error > 0 ? value / error : 0; }
  double distance_at(double share) const { return share * share * size; }
  double explained() const { return distance_at(value); }
};

struct Fingerprint {
  std::string pass;
  bool has_either_sign = false;
};

// The server's shift, less its twin's, by weighted least squares.
class FingerprintFit {
 public:
  // A pass may stand in for the server.
  FingerprintFit(const Sample& sample, ScoredTokens positions, const std::vector<std::string>& twin,
                 const std::string& stand_in = "");

  // As if it were the only fault. Its share may come out under 0.
  Share alone(const std::string& pass) const;

  // A share that cannot be under 0 is held there.
  std::vector<Share> together(const std::vector<Fingerprint>& prints) const;

  // By how many standard errors the first, fitted alone, leaves less unexplained than the second.
  double lead(const std::string& first, const std::string& second) const;

 private:
  using Shifts = std::vector<Row>;  // by position, and times the root of each weight

  const Shifts& shifts_of(const std::string& pass) const;
  std::vector<double> products(const Shifts& one, const Shifts& other) const;  // by token

  const Sample& sample_;
  ScoredTokens positions_;
  Shifts seen_;
  std::vector<Row> roots_;
  mutable std::map<std::string, Shifts> shifts_;
};

}  // namespace quantgate::reference_model
