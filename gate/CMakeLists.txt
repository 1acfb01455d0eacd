quantgate_layer(gate
  arm_checks.cpp
  arm_server.cpp
  blame.cpp
  compare_checks.cpp
  comparison.cpp
  drift/checks.cpp
  drift/cost.cpp
  drift/description.cpp
  drift/evidence.cpp
  drift/expectation.cpp
  drift/signs.cpp
  gate_file.cpp
  live_candidate.cpp
  outcomes.cpp
  paired_checks.cpp
  pairing.cpp
  rates.cpp
  regrade.cpp
  saved_runs.cpp
  starter/launch_line.cpp
  starter/logged_arguments.cpp
  starter/recipes.cpp
  starter/starter_file.cpp
  toml_value.cpp)
target_link_libraries(quantgate_gate
  PUBLIC quantgate::probes quantgate::suites
  PRIVATE PkgConfig::re2 PkgConfig::toml)
