quantgate_layer(probes)
target_link_libraries(quantgate_probes PUBLIC quantgate::runners)
