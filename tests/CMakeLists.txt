find_package(GTest 1.12 REQUIRED CONFIG)
pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)
include(GoogleTest)

add_library(test_support STATIC
  support/auditing.cpp
  support/cpu_engines.cpp
  support/fake_engines.cpp
  support/fake_model.cpp
  support/fake_server.cpp
  support/numbers.cpp
  support/probing.cpp
  support/process.cpp
  support/product.cpp
  support/real_engine.cpp
  support/simulated_drift.cpp
  support/simulated_audit.cpp
  support/simulated_gate.cpp
  support/solver.cpp
  support/toy_model.cpp
  support/viewers.cpp)
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(test_support PRIVATE
  QUANTGATE_BINARY="$<TARGET_FILE:quantgate>"
  QUANTGATE_SOURCE="${PROJECT_SOURCE_DIR}")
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
  causes_test.cpp
  command_line_test.cpp
  core_test.cpp
  detector_test.cpp
  earlier_outputs_test.cpp
  endpoint_test.cpp
  flags_test.cpp
  record_file_test.cpp
  requested_checks_test.cpp
  resume_test.cpp
  scan_captures_test.cpp
  scan_test.cpp)

add_library(fake_nvml SHARED support/fake_nvml.cpp)
set_target_properties(fake_nvml PROPERTIES
  OUTPUT_NAME nvidia-ml SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY fake_nvml)

quantgate_tests(audit_tests SOURCES
  audit_budget_test.cpp
  audit_errors_test.cpp
  audit_evidence_test.cpp
  audit_load_test.cpp
  audit_loops_test.cpp
  audit_recall_test.cpp
  audit_suites_test.cpp
  audit_target_test.cpp
  route_trials_test.cpp
  served_settings_test.cpp)
add_dependencies(audit_tests fake_nvml)
target_compile_definitions(audit_tests PRIVATE FAKE_NVML="$<TARGET_FILE_DIR:fake_nvml>")

quantgate_tests(pack_tests SOURCES
  benchlocal_files_test.cpp
  benchlocal_graders_test.cpp
  benchlocal_import_test.cpp
  benchlocal_sandboxes_test.cpp
  pack_families_test.cpp
  pack_graders_test.cpp
  pack_runs_test.cpp
  sandbox_test.cpp)

add_executable(toy_server support/toy_server.cpp)
target_link_libraries(toy_server PRIVATE test_support)

quantgate_tests(gate_tests SOURCES
  compare_drift_test.cpp
  compare_engines_test.cpp
  compare_evidence_test.cpp
  compare_outcomes_test.cpp
  engine_sources_test.cpp
  gate_launch_test.cpp
  gate_records_test.cpp
  gate_test.cpp
  init_test.cpp
  paired_statistics_test.cpp
  released_records_test.cpp)
add_dependencies(gate_tests toy_server fake_nvml)
target_compile_definitions(gate_tests PRIVATE TOY_SERVER="$<TARGET_FILE:toy_server>")
set_source_files_properties(gate_launch_test.cpp PROPERTIES
  COMPILE_DEFINITIONS FAKE_NVML="$<TARGET_FILE_DIR:fake_nvml>")

quantgate_tests(probe_tests SOURCES
  evidence_for_a_pass_test.cpp
  expected_failures_test.cpp
  judging_test.cpp
  narrow_kernels_test.cpp
  real_ggml_test.cpp
  self_test_test.cpp
  unlisted_faults_test.cpp
  writer_test.cpp)

quantgate_tests(reference_tests SOURCES
  attention_test.cpp
  layout_test.cpp
  moe_test.cpp
  nvfp4_test.cpp
  properties_test.cpp
  reference_test.cpp)

add_executable(wrapped_adapter support/wrapped_adapter.cpp)
target_link_libraries(wrapped_adapter PRIVATE quantgate::probes)

quantgate_tests(report_tests SOURCES
  bug_report_test.cpp
  fuzz_inputs_test.cpp
  report_files_test.cpp
  report_formats_test.cpp
  secrets_test.cpp)
add_dependencies(report_tests wrapped_adapter)
target_link_libraries(report_tests PRIVATE fuzz_targets)
target_compile_definitions(report_tests PRIVATE WRAPPED_ADAPTER="$<TARGET_FILE:wrapped_adapter>")

# scripts/check-install runs it, on an installed quantgate. Here it is built for the linters.
add_library(kernel_test_example OBJECT ${PROJECT_SOURCE_DIR}/examples/kernel-test/kernel_test.cpp)
target_link_libraries(kernel_test_example PRIVATE quantgate::probes GTest::gtest)

quantgate_tests(backend_tests SOURCES
  adapter_test.cpp
  checkpoint_test.cpp
  cuda_test.cpp
  real_checkpoint_test.cpp
  real_kernels_test.cpp)
add_dependencies(backend_tests wrapped_adapter)
# Without a toolkit these are empty, and the tests that need one fail.
find_package(CUDAToolkit 13.0 QUIET)
find_file(cuda_driver_stub libcuda.so NO_DEFAULT_PATH
  PATHS ${CUDAToolkit_LIBRARY_DIR}/stubs ${CUDAToolkit_TARGET_DIR}/lib/stubs)
list(JOIN QUANTGATE_CUDA_TARGETS " " cuda_targets)
target_compile_definitions(backend_tests PRIVATE
  WRAPPED_ADAPTER="$<TARGET_FILE:wrapped_adapter>"
  NVCC="${CUDAToolkit_NVCC_EXECUTABLE}"
  CUDA_DRIVER_STUB="${cuda_driver_stub}"
  CUDA_TARGETS="${cuda_targets}")

# Each of these servers takes one core for minutes, so they start first and run beside the rest.
quantgate_tests(cpu_engine_tests SOURCES real_ollama_test.cpp real_vllm_test.cpp
  PROPERTIES COST 1000 TIMEOUT 1800)

# llama-server spins on every core, so these run alone. A whole audit takes 6 minutes on 2 cores,
# and the time limit is only there to end a hang.
quantgate_tests(real_server_tests SOURCES real_gate_test.cpp real_server_test.cpp
  PROPERTIES RUN_SERIAL ON TIMEOUT 1500)
add_dependencies(real_server_tests cache_shim)
target_compile_definitions(real_server_tests PRIVATE CACHE_SHIM="$<TARGET_FILE:cache_shim>")
