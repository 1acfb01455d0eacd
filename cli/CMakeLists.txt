add_executable(quantgate
  audit.cpp
  audit_options.cpp
  checkpoint.cpp
  compare.cpp
  compare_options.cpp
  gate.cpp
  gate_commands.cpp
  gate_runner.cpp
  import.cpp
  init.cpp
  list.cpp
  live_audit.cpp
  local_server.cpp
  main.cpp
  output.cpp
  pack_options.cpp
  parser.cpp
  probe.cpp
  report.cpp
  report_files.cpp
  run.cpp
  runs_folder.cpp
  scan.cpp
  secret_flags.cpp
  commit.cpp)
add_custom_target(quantgate_commit BYPRODUCTS commit.cpp VERBATIM
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -P ${PROJECT_SOURCE_DIR}/cmake/commit.cmake)
target_link_libraries(quantgate PRIVATE quantgate::gate quantgate::reports CLI11::CLI11 fmt::fmt
  PkgConfig::re2)
set_target_properties(quantgate PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
if(TARGET quantgate-cuda)
  add_dependencies(quantgate quantgate-cuda)
endif()
