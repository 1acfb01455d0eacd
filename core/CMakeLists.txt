quantgate_layer(core
  causes.cpp
  check.cpp
  distributions.cpp
  dtypes.cpp
  environment.cpp
  evidence.cpp
  expected_failures.cpp
  files.cpp
  flags.cpp
  input_file.cpp
  interrupt.cpp
  job.cpp
  json.cpp
  observations.cpp
  options.cpp
  paired.cpp
  parallel.cpp
  random.cpp
  record.cpp
  record_file.cpp
  record_json.cpp
  reproduction.cpp
  requested_checks.cpp
  run_file.cpp
  safetensors.cpp
  settings.cpp
  statistics.cpp
  text.cpp
  user_files.cpp
  verdict.cpp)
target_link_libraries(quantgate_core PRIVATE Threads::Threads
  $<BUILD_INTERFACE:Boost::headers> $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
set_source_files_properties(environment.cpp PROPERTIES
  COMPILE_DEFINITIONS QUANTGATE_VERSION="${PROJECT_VERSION}")
