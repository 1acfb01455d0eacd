quantgate_layer(runners
  adapter/adapter_backend.cpp
  adapter/adapter_process.cpp
  adapter/conventions.cpp
  adapter/declaration.cpp
  adapter/from_request.cpp
  adapter/launchers.cpp
  adapter/message.cpp
  adapter/saved_cases.cpp
  adapter/serve.cpp
  adapter/to_request.cpp
  checkpoint/checkpoint.cpp
  checkpoint/mapped_bytes.cpp
  checkpoint/revision.cpp
  child_process.cpp
  endpoint/batch.cpp
  endpoint/chunk.cpp
  endpoint/configuration.cpp
  endpoint/connection.cpp
  endpoint/credentials.cpp
  endpoint/dialect.cpp
  endpoint/dialects/llama_cpp.cpp
  endpoint/dialects/ollama.cpp
  endpoint/dialects/sglang.cpp
  endpoint/dialects/tensorrt_llm.cpp
  endpoint/dialects/vllm.cpp
  endpoint/endpoint.cpp
  endpoint/failure.cpp
  endpoint/http.cpp
  endpoint/model_list.cpp
  endpoint/prometheus.cpp
  endpoint/reply.cpp
  endpoint/reply_stream.cpp
  endpoint/request.cpp
  endpoint/secrets.cpp
  endpoint/server_log.cpp
  endpoint/server_url.cpp
  endpoint/sse.cpp
  endpoint/thinking.cpp
  gpu/gpu_watch.cpp
  gpu/nvml.cpp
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
  kernels/ggml_weight_operations.cpp
  kernels/paired_backend.cpp)
target_link_libraries(quantgate_runners
  PUBLIC quantgate::reference
  PRIVATE CURL::libcurl PkgConfig::re2 simdjson::simdjson ${CMAKE_DL_LIBS})

set(adapters ${PROJECT_SOURCE_DIR}/adapters/quantgate_adapters)
file(GLOB modules CONFIGURE_DEPENDS ${adapters}/*.py)
add_custom_command(OUTPUT python_sources.cpp
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${adapters} -DOUTPUT=python_sources.cpp
          -P ${CMAKE_CURRENT_SOURCE_DIR}/adapter/embed_python.cmake
  DEPENDS ${modules} adapter/embed_python.cmake VERBATIM)
target_sources(quantgate_runners PRIVATE python_sources.cpp)

add_subdirectory(cuda)
