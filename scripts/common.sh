# shellcheck shell=bash
# Sourced by the other scripts.
set -euo pipefail
trap 'exit 130' INT # quantgate exits normally after Ctrl-C, so the shell would go on

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export QUANTGATE_CACHE=${QUANTGATE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/quantgate}
mkdir -p "$QUANTGATE_CACHE"
QUANTGATE_CACHE=$(cd "$QUANTGATE_CACHE" && pwd)

model_name=SmolLM2-135M-Instruct
model_file=$QUANTGATE_CACHE/$model_name-Q8_0.gguf
engine=$QUANTGATE_CACHE/llama.cpp

say() { printf '==> %s\n' "$*" >&2; }
die() { printf 'error: %s\n' "$*" >&2; exit 4; }

# Installs those of the named Debian packages that are missing.
need_packages() {
  if ! command -v apt-get >/dev/null; then
    say "No apt-get here, so assuming the equivalents of: $*"
    return
  fi
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "packages are missing; as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# need_venv FOLDER REQUIREMENTS_FILE...
need_venv() {
  local venv=$1 file arguments=()
  shift
  cat "$@" | cmp -s - "$venv/installed.txt" && return
  need_packages python3 python3-venv
  say "Installing Python packages into $venv"
  for file; do arguments+=(-r "$file"); done
  python3 -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet "${arguments[@]}" >&2
  cat "$@" >"$venv/installed.txt"
}

# start_server LOG [FLAG...] serves the small model on a free loopback port, and sets server_url.
# It runs until stop_server, or the end of the script.
start_server() {
  local log=$1 tick
  shift
  : >"$log"
  "$engine/bin/llama-server" --model "$model_file" --alias "$model_name" --host 127.0.0.1 --port 0 \
    --flash-attn on --ctx-size 4096 --parallel 1 "$@" >"$log" 2>&1 &
  server_pid=$!
  trap stop_server EXIT
  for ((tick = 0; tick < 600; tick++)); do
    server_url=$(sed -n 's/.*server is listening on \(http[^ ]*\).*/\1/p' "$log")
    [[ -z $server_url ]] || return 0
    kill -0 "$server_pid" 2>/dev/null || break
    sleep 0.1
  done
  die "llama-server did not start; read $log"
}

stop_server() {
  kill "$server_pid" 2>/dev/null || true
  wait "$server_pid" 2>/dev/null || true
  trap - EXIT
}
