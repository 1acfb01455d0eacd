cmake_minimum_required(VERSION 3.25)
project(quantgate VERSION 0.1.0 LANGUAGES CXX)

include(CMakeDependentOption)
option(QUANTGATE_PROGRAM "Build the program, and not only the libraries" ${PROJECT_IS_TOP_LEVEL})
cmake_dependent_option(QUANTGATE_TESTS "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL}
  QUANTGATE_PROGRAM OFF)
option(QUANTGATE_FUZZ "Build the fuzzer, which needs Clang and AddressSanitizer" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)

find_package(Boost 1.74 REQUIRED CONFIG)
find_package(CURL 7.85 REQUIRED)
find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_package(fmt 9 REQUIRED)
find_package(hwy 1.0.3 REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(simdjson REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(re2 REQUIRED IMPORTED_TARGET re2)
if(QUANTGATE_PROGRAM)
  find_package(CLI11 2.1 REQUIRED)
  find_package(EXPAT 2.4 REQUIRED)
  find_package(ICU 70 REQUIRED COMPONENTS uc)
  pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8)
  find_package(tomlplusplus 3 REQUIRED)
  pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-cpp)
endif()

# No fused multiply-add: a saved run must get the same verdicts on every processor.
add_compile_options(-Wall -Wextra -Wconversion -Wshadow -Wno-missing-field-initializers
                    -Wno-sign-conversion -ffp-contract=off)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options(-Wno-restrict)  # GCC 12 warns falsely of "text" + std::string
endif()

if(fmt_VERSION VERSION_GREATER_EQUAL 11)
  add_compile_definitions(FMT_DEPRECATED_HEAVY_CORE)  # fmt/core.h then declares format() again
endif()

# One static library a folder, named quantgate::FOLDER, of every source file in it.
function(quantgate_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
  list(FILTER sources EXCLUDE REGEX "^kernels/cuda/")  # a program of its own
  if(NOT QUANTGATE_PROGRAM)  # no installed header leads to these, and they need PCRE2
    list(FILTER sources EXCLUDE REGEX "^(checkpoint/|reference_model/|python_regex)")
  endif()
  add_library(quantgate_${name} STATIC ${sources})
  add_library(quantgate::${name} ALIAS quantgate_${name})
  target_include_directories(quantgate_${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  set_target_properties(quantgate_${name} PROPERTIES EXPORT_NAME ${name})
  target_compile_features(quantgate_${name} PUBLIC cxx_std_20)
  target_link_libraries(quantgate_${name} PRIVATE fmt::fmt)
  if(QUANTGATE_FUZZ AND NOT name MATCHES "reference|probes")  # it would slow the maths severalfold
    target_compile_options(quantgate_${name} PRIVATE -fsanitize=fuzzer-no-link)
  endif()
endfunction()

# Gives a layer a function, NAME(), that returns the text of the files that match GLOB.
function(quantgate_embed layer name header glob)
  file(GLOB files CONFIGURE_DEPENDS LIST_DIRECTORIES false ${PROJECT_SOURCE_DIR}/${glob})
  set(script ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
  add_custom_command(OUTPUT ${name}.cpp DEPENDS ${files} ${script} VERBATIM
    COMMAND ${CMAKE_COMMAND} "-DFILES=${files}" -DHEADER=${header} -DNAME=${name} -P ${script})
  target_sources(quantgate_${layer} PRIVATE ${name}.cpp)
endfunction()

add_subdirectory(core)
add_subdirectory(reference)
add_subdirectory(runners)
add_subdirectory(probes)
add_subdirectory(reports)
if(QUANTGATE_PROGRAM)
  add_subdirectory(suites)
  add_subdirectory(gate)
  add_subdirectory(commands)
  add_subdirectory(cli)
endif()
if(PROJECT_IS_TOP_LEVEL)
  include(cmake/install.cmake)
endif()

if(QUANTGATE_TESTS)
  enable_testing()
  add_subdirectory(fuzz)
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
