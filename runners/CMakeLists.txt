quantgate_layer(runners
  endpoint/chat.cpp
  endpoint/endpoint.cpp
  endpoint/failure.cpp
  endpoint/http.cpp
  endpoint/reply_stream.cpp
  endpoint/secrets.cpp
  endpoint/server_url.cpp
  endpoint/sse.cpp
  kernels/backends.cpp
  kernels/ggml_backend.cpp
  kernels/ggml_library.cpp)
target_link_libraries(quantgate_runners
  PUBLIC quantgate::reference
  PRIVATE CURL::libcurl ${CMAKE_DL_LIBS})
