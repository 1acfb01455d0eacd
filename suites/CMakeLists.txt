quantgate_layer(suites)
target_link_libraries(quantgate_suites
  PUBLIC quantgate::runners
  PRIVATE EXPAT::EXPAT ICU::uc PkgConfig::re2 tomlplusplus::tomlplusplus PkgConfig::yaml)
