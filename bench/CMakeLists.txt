add_executable(reference_speed reference_speed.cpp)
target_link_libraries(reference_speed PRIVATE quantgate::runners fmt::fmt quantgate_simd)
