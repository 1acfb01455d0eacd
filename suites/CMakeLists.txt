quantgate_layer(suites
  audit.cpp
  determinism.cpp
  fork.cpp
  haystack.cpp
  loops.cpp
  needle.cpp
  suites.cpp
  termination.cpp)
target_link_libraries(quantgate_suites PUBLIC quantgate::runners)
