quantgate_layer(runners)
target_link_libraries(quantgate_runners
  PUBLIC quantgate::reference
  PRIVATE CURL::libcurl PkgConfig::re2 simdjson::simdjson ${CMAKE_DL_LIBS})

quantgate_embed(runners python_sources runners/kernels/adapter/python_sources.hpp
  adapters/quantgate_adapters/*.py)
quantgate_embed(runners sandbox_sources runners/kernels/adapter/python_sources.hpp runners/sandbox/*.py)

if(QUANTGATE_PROGRAM)
  target_link_libraries(quantgate_runners PRIVATE $<BUILD_INTERFACE:PkgConfig::pcre2>)
  add_subdirectory(kernels/cuda)
endif()
