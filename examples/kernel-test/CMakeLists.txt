# A kernel author's own tests, on an installed quantgate:
#   cmake -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build && build/kernel_test
# With -DQUANTGATE_GIT=URL it fetches and builds the libraries instead.
cmake_minimum_required(VERSION 3.25)
project(kernel_test LANGUAGES CXX)

find_package(GTest REQUIRED)
if(QUANTGATE_GIT)
  include(FetchContent)
  FetchContent_Declare(quantgate GIT_REPOSITORY ${QUANTGATE_GIT} GIT_TAG HEAD)
  FetchContent_MakeAvailable(quantgate)
else()
  find_package(quantgate REQUIRED)
endif()

add_executable(kernel_test kernel_test.cpp)
target_link_libraries(kernel_test PRIVATE quantgate::probes quantgate::reports GTest::gtest_main)
