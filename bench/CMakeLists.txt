add_executable(reference_speed reference_speed.cpp)
target_link_libraries(reference_speed PRIVATE quantgate::runners fmt::fmt quantgate_simd)

foreach(name detector_speed pack_speed resampled_alarms scorer_speed stream_server)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE quantgate::suites fmt::fmt)
endforeach()

foreach(name simulated_audits simulated_gates slot_server)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE test_support)
endforeach()

add_library(cache_shim MODULE cache_shim.cpp kernel_shim.cpp)
target_include_directories(cache_shim PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(cache_shim PRIVATE ${CMAKE_DL_LIBS})
target_compile_options(cache_shim PRIVATE -fno-sanitize=all)  # llama-server has no such runtime
target_link_options(cache_shim PRIVATE -fno-sanitize=all)

# scripts/fetch-servers builds this. The target gives clang-tidy its flags.
add_library(cpu_vllm_matmul OBJECT EXCLUDE_FROM_ALL cpu_vllm/matmul.cpp)
target_compile_options(cpu_vllm_matmul PRIVATE -mavx2 -Wno-unknown-pragmas)
