find_package(GTest 1.12 REQUIRED CONFIG)
find_package(PkgConfig REQUIRED)
pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)
include(GoogleTest)

add_library(test_support STATIC
  support/fake_server.cpp
  support/numbers.cpp
  support/probing.cpp
  support/process.cpp
  support/product.cpp
  support/real_engine.cpp)
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(test_support PRIVATE
  QUANTGATE_BINARY="$<TARGET_FILE:quantgate>"
  QUANTGATE_FIXTURES="${PROJECT_SOURCE_DIR}/fixtures")
target_link_libraries(test_support
  PUBLIC quantgate::gate quantgate::reports fmt::fmt GTest::gmock_main
  PRIVATE quantgate_simd PkgConfig::httplib Threads::Threads)

function(quantgate_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;PROPERTIES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE test_support)
  # Optimising a test's own code costs more than it saves.
  target_compile_options(${name} PRIVATE -O0)
  add_dependencies(${name} quantgate)
  gtest_discover_tests(${name} DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES PROPERTIES ${arg_PROPERTIES})
endfunction()

quantgate_tests(tests SOURCES
  audit_errors_test.cpp
  audit_suites_test.cpp
  command_line_test.cpp
  core_test.cpp
  endpoint_test.cpp
  resume_test.cpp)

quantgate_tests(probe_tests SOURCES
  expected_failures_test.cpp
  judging_test.cpp
  real_ggml_test.cpp
  self_test_test.cpp
  unlisted_faults_test.cpp
  writer_test.cpp)

quantgate_tests(reference_tests SOURCES
  attention_test.cpp
  layout_test.cpp
  moe_test.cpp
  nvfp4_test.cpp
  reference_test.cpp)

# llama-server spins on every core, so these run alone.
quantgate_tests(real_server_tests SOURCES real_server_test.cpp PROPERTIES RUN_SERIAL ON)
