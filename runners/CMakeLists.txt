quantgate_layer(runners)
target_link_libraries(quantgate_runners
  PUBLIC quantgate::reference
  PRIVATE CURL::libcurl PkgConfig::pcre2 PkgConfig::re2 simdjson::simdjson ${CMAKE_DL_LIBS})

quantgate_embed(runners python_sources runners/kernels/adapter/python_sources.hpp
  adapters/quantgate_adapters/*.py)
quantgate_embed(runners sandbox_sources runners/kernels/adapter/python_sources.hpp runners/sandbox/*.py)

if(QUANTGATE_PROGRAM)
  add_subdirectory(kernels/cuda)
endif()
