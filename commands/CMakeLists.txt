quantgate_layer(commands)
add_custom_target(quantgate_commit BYPRODUCTS commit.cpp VERBATIM
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -P ${PROJECT_SOURCE_DIR}/cmake/commit.cmake)
target_sources(quantgate_commands PRIVATE commit.cpp)
target_link_libraries(quantgate_commands
  PUBLIC quantgate::gate quantgate::reports
  PRIVATE PkgConfig::re2)
