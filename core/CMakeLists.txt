quantgate_layer(core
  check.cpp
  environment.cpp
  expected_failures.cpp
  files.cpp
  interrupt.cpp
  job.cpp
  json.cpp
  observations.cpp
  options.cpp
  parallel.cpp
  random.cpp
  record.cpp
  record_json.cpp
  run_file.cpp
  safetensors.cpp
  settings.cpp
  statistics.cpp
  text.cpp
  verdict.cpp)
target_link_libraries(quantgate_core PRIVATE nlohmann_json::nlohmann_json Threads::Threads)
set_source_files_properties(environment.cpp PROPERTIES
  COMPILE_DEFINITIONS QUANTGATE_VERSION="${PROJECT_VERSION}")
