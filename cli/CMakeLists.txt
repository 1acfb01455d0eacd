add_executable(quantgate
  audit.cpp
  audit_options.cpp
  checkpoint.cpp
  list.cpp
  main.cpp
  output.cpp
  parser.cpp
  probe.cpp
  report.cpp
  run.cpp
  scan.cpp)
target_link_libraries(quantgate PRIVATE quantgate::gate quantgate::reports CLI11::CLI11 fmt::fmt)
set_target_properties(quantgate PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
if(TARGET quantgate-cuda)
  add_dependencies(quantgate quantgate-cuda)
endif()
