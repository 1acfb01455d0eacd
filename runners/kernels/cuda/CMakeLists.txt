# quantgate-cuda is an adapter of its own, so that quantgate starts with no toolkit or driver, and
# an illegal address costs one case.
option(QUANTGATE_CUDA "Build the CUDA backend, if CUDA 13 is found" ON)
if(QUANTGATE_CUDA)
  find_package(CUDAToolkit 13.0 QUIET)
endif()
if(NOT QUANTGATE_CUDA OR NOT CUDAToolkit_FOUND)
  message(STATUS "Without CUDA 13, --backend cuda is left out")
  return()
endif()

# Only the targets that end in a or f convert to E2M1 in hardware. Later GPUs get the PTX.
set(QUANTGATE_CUDA_TARGETS 80 86 89 90 100f 110f 120f 121a CACHE INTERNAL "")
set(targets -gencode=arch=compute_80,code=compute_80)
foreach(sm IN LISTS QUANTGATE_CUDA_TARGETS)
  list(APPEND targets -gencode=arch=compute_${sm},code=sm_${sm})
endforeach()

# nvcc is called by hand, since CMake 3.25 knows neither those targets nor CUDA 13's folders.
add_custom_command(OUTPUT launch.o
  COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -std=c++20 -O2 -ccbin ${CMAKE_CXX_COMPILER} ${targets}
          -Xcompiler=-fPIE -Werror=all-warnings -I${PROJECT_SOURCE_DIR} -MD -MF launch.d
          -c ${CMAKE_CURRENT_SOURCE_DIR}/launch.cu -o ${CMAKE_CURRENT_BINARY_DIR}/launch.o
  DEPENDS launch.cu DEPFILE launch.d VERBATIM)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(quantgate-cuda ${sources} launch.o)
target_link_libraries(quantgate-cuda PRIVATE
  quantgate::runners fmt::fmt CUDA::cudart_static CUDA::cublas CUDA::cublasLt)
set_target_properties(quantgate-cuda PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
