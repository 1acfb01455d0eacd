# Copy this to .github/workflows/. It gates each change of the serving configuration, on a runner
# that has a GPU and the engine. `quantgate init URL` writes a gate.toml to start from.
name: quantgate

on:
  pull_request:
    paths: [gate.toml, "serving/**"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  gate:
    # A gate file runs commands, so a stranger's must not reach your runner.
    if: ${{ !github.event.pull_request.head.repo.fork }}
    runs-on: [self-hosted, gpu]
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4

      # Only a pass exits 0. OWNER is whoever's copy of quantgate you use.
      - uses: OWNER/quantgate@main
        with:
          args: gate gate.toml --report bug-report=quantgate-results/bug
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }}

      # The servers' logs stay in gate-runs: unlike these, they are not cleaned of secrets.
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: quantgate
          path: quantgate-results
