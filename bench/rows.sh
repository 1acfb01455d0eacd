# Sourced by the benchmarks that have targets. They end with `exit "$missed"`.
# shellcheck shell=bash disable=SC2034
missed=0

# row JQ_FILTER reads JSON objects. The filter gives {text, met}.
row() {
  local result
  result=$(jq -s "def r(\$n): . * \$n | round / \$n; $1")
  jq -r '"\(if .met then "met   " else "MISSED" end) \(.text)"' <<<"$result"
  jq -e .met <<<"$result" >/dev/null || missed=1
}
