quantgate_layer(reports terminal.cpp)
target_link_libraries(quantgate_reports PUBLIC quantgate::core)
