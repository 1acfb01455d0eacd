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
    # One word for each architecture that has it.
    [[ $(dpkg-query -W -f ' ${db:Status-Status}' "$package" 2>/dev/null) == *' installed'* ]] ||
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

installers=$QUANTGATE_CACHE/installers

need_uv() (
  local spec=uv==0.14.0
  exec 8>"$installers.lock"
  flock 8
  [[ $(cat "$installers/installed.txt" 2>/dev/null) != "$spec" ]] || return 0
  need_packages python3 python3-venv
  python3 -m venv --clear "$installers"
  "$installers/bin/pip" install --quiet "$spec" >&2
  echo "$spec" >"$installers/installed.txt"
)

# Runs uv with pip's index and certificates, which it does not read by itself.
run_uv() (
  local name value
  while IFS='=' read -r name value; do # the environment's come last, and win
    value=${value//\'/}
    case ${name#*.} in
      index-url) export UV_DEFAULT_INDEX=$value ;;
      cert) export SSL_CERT_FILE=$value ;;
      timeout | default-timeout) export UV_HTTP_TIMEOUT=${value%.*} ;;
    esac
  done < <("$installers/bin/pip" config list | LC_ALL=C sort --reverse)
  UV_CACHE_DIR=$QUANTGATE_CACHE/uv-cache "$installers/bin/uv" --quiet --no-config "$@"
)

# need_venv FOLDER REQUIREMENTS_FILE...
# With PIP_NO_DEPS=1, only what the files name is installed. Venvs share their files, by hard links.
need_venv() {
  local venv=$1 file
  shift
  cat "$@" | cmp -s - "$venv/installed.txt" && return
  need_uv
  say "Installing Python packages into $venv"
  python3 -m venv --clear --without-pip "$venv"
  for file; do # one by one, since pip wants a hash for all of a call's packages or for none
    run_uv pip install --python "$venv/bin/python" ${PIP_NO_DEPS:+--no-deps} -r "$file" >&2 || {
      say "uv failed, so trying pip, which has all of this machine's settings"
      "$installers/bin/pip" --python "$venv/bin/python" install --quiet --no-compile -r "$file" >&2
    }
  done
  cat "$@" >"$venv/installed.txt"
}

# need_model OWNER/NAME downloads its weights, settings and tokenizer into $QUANTGATE_CACHE/NAME.
need_model() {
  local folder=$QUANTGATE_CACHE/${1##*/} file missing=()
  # By name, since a mirror may serve files and not their listing.
  for file in {config,generation_config,special_tokens_map,tokenizer,tokenizer_config}.json \
    model.safetensors; do
    [[ -f $folder/$file ]] || missing+=("$file")
  done
  ((${#missing[@]})) || return 0
  need_venv "$QUANTGATE_CACHE/venv" "$root/scripts/requirements.txt"
  say "Downloading $1 from Hugging Face"
  for file in "${missing[@]}"; do
    "$QUANTGATE_CACHE/venv/bin/hf" download --quiet "$1" "$file" --local-dir "$folder" >/dev/null ||
      die "$1 was not fetched; check that huggingface.co is reachable"
  done
}

micromamba_release=https://github.com/mamba-org/micromamba-releases/releases/download/2.3.3-0
micromamba_x86_64_sha256=9496f94a8b78c536573c93d946ec9bba74bd9ff79ee55aaa4b546e30db8f511b

download_micromamba() {
  local target=$1 url expected
  need_packages curl ca-certificates
  say "No micromamba, mamba or conda here, so downloading micromamba"
  case $(uname -m) in
    x86_64) url=$micromamba_release/micromamba-linux-64 expected=$micromamba_x86_64_sha256 ;;
    aarch64) url=$micromamba_release/micromamba-linux-aarch64 expected=$(curl -fsSL "$url.sha256" || true) ;;
    *) die "there is no micromamba download for $(uname -m); install mamba or conda" ;;
  esac
  curl -fsSL --retry 3 -o "$target.part" "$url" ||
    die "cannot download $url; install micromamba, mamba or conda, and run this again"
  [[ $(sha256sum <"$target.part") == "${expected:0:64} "* ]] ||
    die "$url does not have the expected checksum; install micromamba, mamba or conda yourself"
  chmod +x "$target.part"
  mv "$target.part" "$target"
}

# need_conda_packages PREFIX SPEC...
need_conda_packages() {
  local prefix=$1 spec=${*:2} installer
  [[ $(cat "$prefix/installed.txt" 2>/dev/null) != "$spec" ]] || return 0
  if ! installer=$(type -P micromamba || type -P mamba || type -P conda); then
    installer=$QUANTGATE_CACHE/micromamba
    export MAMBA_ROOT_PREFIX=$QUANTGATE_CACHE/mamba
    [[ -x $installer ]] || download_micromamba "$installer"
  fi
  say "Installing $spec from conda-forge into $prefix"
  rm -rf "$prefix"
  "$installer" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
    "${@:2}" >&2 || die "$installer could not install $spec; see its message above"
  echo "$spec" >"$prefix/installed.txt"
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
