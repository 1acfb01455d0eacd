quantgate_layer(reports tables.cpp terminal.cpp)
target_link_libraries(quantgate_reports PUBLIC quantgate::core)
