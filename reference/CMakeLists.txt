quantgate_layer(reference)
target_link_libraries(quantgate_reference PUBLIC quantgate::core
  PRIVATE $<BUILD_INTERFACE:Eigen3::Eigen> $<BUILD_INTERFACE:quantgate_simd> hwy::hwy)

# The SIMD code keeps vectors in structs, which SVE's have no size for; Arm runs it on NEON. SSSE3
# adds build time and little speed.
add_library(quantgate_simd INTERFACE)
target_link_libraries(quantgate_simd INTERFACE hwy::hwy)
target_compile_definitions(quantgate_simd INTERFACE
  "HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_SSSE3)")
