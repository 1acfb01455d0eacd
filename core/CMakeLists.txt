quantgate_layer(core)
target_link_libraries(quantgate_core PRIVATE Threads::Threads
  $<BUILD_INTERFACE:Boost::headers> $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
set_source_files_properties(environment.cpp PROPERTIES
  COMPILE_DEFINITIONS QUANTGATE_VERSION="${PROJECT_VERSION}")
