cmake_minimum_required(VERSION 3.25)
project(quantgate VERSION 0.1.0 LANGUAGES CXX)

option(QUANTGATE_TESTS "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)

find_package(CLI11 2.1 REQUIRED)
find_package(CURL 7.85 REQUIRED)
find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_package(fmt 9 REQUIRED)
find_package(hwy 1.0.3 REQUIRED)
find_package(ICU 70 REQUIRED COMPONENTS uc)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(simdjson REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(re2 REQUIRED IMPORTED_TARGET re2)

# No fused multiply-add: a saved run must get the same verdicts on every processor.
add_compile_options(-Wall -Wextra -Wconversion -Wshadow -Wno-missing-field-initializers
                    -Wno-sign-conversion -ffp-contract=off)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options(-Wno-restrict)  # GCC 12 warns falsely of "text" + std::string
endif()

# One static library a folder, named quantgate::FOLDER.
function(quantgate_layer name)
  add_library(quantgate_${name} STATIC ${ARGN})
  add_library(quantgate::${name} ALIAS quantgate_${name})
  target_include_directories(quantgate_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_compile_features(quantgate_${name} PUBLIC cxx_std_20)
  target_link_libraries(quantgate_${name} PRIVATE fmt::fmt)
endfunction()

add_subdirectory(core)
add_subdirectory(reference)
add_subdirectory(runners)
add_subdirectory(probes)
add_subdirectory(suites)
add_subdirectory(gate)
add_subdirectory(reports)
add_subdirectory(cli)

if(QUANTGATE_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
