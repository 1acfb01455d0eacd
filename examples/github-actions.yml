# Copy this to .github/workflows/. It gates each change of the serving configuration, on a runner
# that has a GPU, the engine and quantgate. `quantgate init URL` writes a gate.toml to start from.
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

      # Only a pass exits 0.
      - name: Gate
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
        run: >
          quantgate gate gate.toml --runs results/arms --out results/gate.json
          --report "$GITHUB_STEP_SUMMARY"
          --report results/junit.xml
          --report results/report.html
          --report bug-report=results/bug

      # The servers' logs stay behind: unlike records and reports, they are not cleaned of secrets.
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: quantgate
          path: |
            results
            !results/**/*.log
