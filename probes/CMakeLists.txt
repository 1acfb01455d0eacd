quantgate_layer(probes
  cache_write.cpp
  group_errors.cpp
  planted_faults.cpp
  probes.cpp
  rel_l2_probe.cpp
  scale_map.cpp
  scale_map_probe.cpp
  scale_sweep_probe.cpp)
target_link_libraries(quantgate_probes PUBLIC quantgate::runners)
