add_executable(reference_speed reference_speed.cpp)
target_link_libraries(reference_speed PRIVATE quantgate::runners fmt::fmt quantgate_simd)

foreach(name detector_speed stream_server)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE quantgate::suites fmt::fmt)
endforeach()
