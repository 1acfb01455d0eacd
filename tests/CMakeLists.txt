find_package(GTest 1.12 REQUIRED CONFIG)
pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)
include(GoogleTest)

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support})
target_compile_definitions(test_support PRIVATE
  QUANTGATE_BINARY="$<TARGET_FILE:quantgate>"
  QUANTGATE_SOURCE="${PROJECT_SOURCE_DIR}")
target_link_libraries(test_support
  PUBLIC quantgate::gate quantgate::reports fmt::fmt GTest::gmock_main
  PRIVATE quantgate_simd PkgConfig::httplib Threads::Threads)

add_executable(toy_server programs/toy_server.cpp)
target_link_libraries(toy_server PRIVATE test_support)
add_executable(wrapped_adapter programs/wrapped_adapter.cpp)
target_link_libraries(wrapped_adapter PRIVATE quantgate::probes)
add_library(fake_nvml SHARED programs/fake_nvml.cpp)
set_target_properties(fake_nvml PROPERTIES
  OUTPUT_NAME nvidia-ml SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY fake_nvml)

# scripts/check-install runs it, on an installed quantgate. Here it is built for the linters.
add_library(kernel_test_example OBJECT ${PROJECT_SOURCE_DIR}/examples/kernel-test/kernel_test.cpp)
target_link_libraries(kernel_test_example PRIVATE quantgate::probes GTest::gtest)

function(quantgate_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;PROPERTIES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE test_support)
  # Optimising a test's own code costs more than it saves.
  target_compile_options(${name} PRIVATE -O0)
  # The linker keeps the first copy of a template, so these come before the tests' slow ones.
  foreach(library quantgate_core quantgate_gate test_support)
    target_link_options(${name} PRIVATE
      "LINKER:--whole-archive,$<TARGET_FILE:${library}>,--no-whole-archive")
  endforeach()
  add_dependencies(${name} quantgate fake_nvml toy_server wrapped_adapter)
  target_compile_definitions(${name} PRIVATE
    FAKE_NVML="$<TARGET_FILE_DIR:fake_nvml>"
    TOY_SERVER="$<TARGET_FILE:toy_server>"
    WRAPPED_ADAPTER="$<TARGET_FILE:wrapped_adapter>")
  gtest_discover_tests(${name} DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES PROPERTIES ${arg_PROPERTIES})
endfunction()

file(GLOB_RECURSE quick CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp)
list(FILTER quick EXCLUDE REGEX "^(real|reference)/")
quantgate_tests(quick_tests SOURCES ${quick} PROPERTIES LABELS quick)
target_link_libraries(quick_tests PRIVATE fuzz_targets)

# Apart, since scripts/portability builds them for other processors.
file(GLOB maths CONFIGURE_DEPENDS reference/*_test.cpp)
quantgate_tests(reference_tests SOURCES ${maths} PROPERTIES LABELS quick)

# Each of these servers takes one core for minutes, so they start first and run beside the rest.
set(slow real/ollama_test.cpp real/vllm_test.cpp)
quantgate_tests(cpu_engine_tests SOURCES ${slow} PROPERTIES COST 1000 TIMEOUT 1800)

# llama-server spins on every core, so these run alone. A whole audit takes 6 minutes on 2 cores,
# and the time limit is only there to end a hang.
set(serial real/llama_cpp_gate_test.cpp real/llama_cpp_test.cpp)
quantgate_tests(llama_cpp_tests SOURCES ${serial} PROPERTIES RUN_SERIAL ON TIMEOUT 1500)
add_dependencies(llama_cpp_tests cache_shim)
target_compile_definitions(llama_cpp_tests PRIVATE CACHE_SHIM="$<TARGET_FILE:cache_shim>")

file(GLOB real CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} real/*_test.cpp)
list(REMOVE_ITEM real ${slow} ${serial})
quantgate_tests(real_tests SOURCES ${real})
# Without a toolkit these are empty, and the tests that need one fail.
find_package(CUDAToolkit 13.0 QUIET)
find_file(cuda_driver_stub libcuda.so NO_DEFAULT_PATH
  PATHS ${CUDAToolkit_LIBRARY_DIR}/stubs ${CUDAToolkit_TARGET_DIR}/lib/stubs)
list(JOIN QUANTGATE_CUDA_TARGETS " " cuda_targets)
target_compile_definitions(real_tests PRIVATE
  NVCC="${CUDAToolkit_NVCC_EXECUTABLE}"
  CUDA_DRIVER_STUB="${cuda_driver_stub}"
  CUDA_TARGETS="${cuda_targets}")
