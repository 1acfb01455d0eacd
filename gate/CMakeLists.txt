quantgate_layer(gate)
target_link_libraries(quantgate_gate
  PUBLIC quantgate::probes quantgate::suites
  PRIVATE PkgConfig::re2 tomlplusplus::tomlplusplus)
