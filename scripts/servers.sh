# shellcheck shell=bash
# Sourced after common.sh, by the scripts that use what fetch-servers installs. A server gets a free
# loopback port and sets server_url. It runs until stop_server, or the end of the script.

vllm=$QUANTGATE_CACHE/vllm
ollama=$QUANTGATE_CACHE/ollama
ollama_models=$QUANTGATE_CACHE/ollama-models
moe_name=granite-3.1-1b-a400m-instruct

free_port() {
  python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
}

# await_server LOG PATH waits until the last background job answers there.
await_server() {
  local deadline=$((SECONDS + 600))
  server_pid=$!
  trap stop_server EXIT
  until curl --silent --fail --noproxy '*' --max-time 5 --output /dev/null "$server_url$2"; do
    if ((SECONDS > deadline)) || ! kill -0 "$server_pid" 2>/dev/null; then
      die "the server did not start; read $1"
    fi
    sleep 0.25
  done
}

# start_vllm LOG MODEL_NAME [FLAG...]
start_vllm() {
  local port
  port=$(free_port)
  server_url=http://127.0.0.1:$port
  "$vllm/bin/vllm" serve "$QUANTGATE_CACHE/$2" --host 127.0.0.1 --port "$port" --enforce-eager \
    --dtype float32 --max-model-len 2048 "${@:3}" >"$1" 2>&1 &
  await_server "$1" /health
}

# start_moe LOG [FLAG...] serves the MoE on vLLM, with its tool parser.
start_moe() {
  start_vllm "$1" "$moe_name" --dtype bfloat16 --max-model-len 4096 --enable-auto-tool-choice \
    --tool-call-parser granite --max-num-batched-tokens 512 "${@:2}"
}

# start_ollama LOG [VARIABLE=VALUE...] serves the small model, as `smol`.
start_ollama() {
  server_url=http://127.0.0.1:$(free_port)
  # It keeps a key in its home.
  env HOME="$ollama_models" OLLAMA_MODELS="$ollama_models" OLLAMA_HOST="$server_url" \
    OLLAMA_NO_CLOUD=1 OLLAMA_NOPRUNE=1 OLLAMA_NUM_PARALLEL=4 OLLAMA_CONTEXT_LENGTH=1024 "${@:2}" \
    "$ollama/bin/ollama" serve >"$1" 2>&1 &
  await_server "$1" /api/version
}
