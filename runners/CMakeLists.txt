quantgate_layer(runners
  endpoint/chat.cpp
  endpoint/endpoint.cpp
  endpoint/failure.cpp
  endpoint/http.cpp
  endpoint/reply_stream.cpp
  endpoint/secrets.cpp
  endpoint/server_url.cpp
  endpoint/sse.cpp
  kernels/backend.cpp
  kernels/backends.cpp
  kernels/emulated_arithmetic.cpp
  kernels/emulated_backend.cpp
  kernels/emulated_cache_kernels.cpp
  kernels/emulated_weight_kernels.cpp
  kernels/ggml_backend.cpp
  kernels/ggml_cache_operations.cpp
  kernels/ggml_device.cpp
  kernels/ggml_graph.cpp
  kernels/ggml_library.cpp
  kernels/ggml_weight_operations.cpp)
target_link_libraries(quantgate_runners
  PUBLIC quantgate::reference
  PRIVATE CURL::libcurl ${CMAKE_DL_LIBS})
