quantgate_layer(gate regrade.cpp)
target_link_libraries(quantgate_gate PUBLIC quantgate::probes quantgate::suites)
