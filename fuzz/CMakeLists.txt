# The tests run these on fuzz/inputs, with any compiler.
add_library(fuzz_targets STATIC targets.cpp)
target_link_libraries(fuzz_targets PUBLIC quantgate::gate quantgate::reports)

add_library(fuzz_entry OBJECT entry.cpp)
target_link_libraries(fuzz_entry PUBLIC fuzz_targets)

if(QUANTGATE_FUZZ)
  add_executable(fuzzer)
  target_link_libraries(fuzzer PRIVATE fuzz_entry)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
