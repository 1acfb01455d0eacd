quantgate_layer(reference
  block_format.cpp
  ggml_blocks.cpp
  minifloat.cpp
  scale_layout.cpp
  squared_error.cpp)
target_link_libraries(quantgate_reference PUBLIC quantgate::core PRIVATE Eigen3::Eigen)
