# Copy to .github/workflows/. The end-to-end job can only write logs; the gate reads them and runs none of the
# branch's code. Repository variables: SANDTRACE_PACKAGE (what pip installs, such as a pinned git URL),
# SANDTRACE_ENDPOINT and SANDTRACE_STORE. Secrets: COLLECTOR_TOKEN and SANDTRACE_STORE_HEADERS.
name: logs
on: pull_request

permissions:
  contents: read

jobs:
  end-to-end:
    runs-on: ubuntu-latest
    outputs:
      # Set here, so that a rerun of the gate alone still reads this job's run.
      run-id: ${{ steps.name.outputs.run-id }}
    steps:
      - id: name
        run: echo "run-id=ci-$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT" >> "$GITHUB_OUTPUT"
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install "$PACKAGE"
        env:
          PACKAGE: ${{ vars.SANDTRACE_PACKAGE }}
      - name: Run the scenario
        run: sandtrace run -- make e2e
        continue-on-error: true  # the gate decides
        env:
          SANDTRACE_RUN_ID: ${{ steps.name.outputs.run-id }}
          SANDTRACE_ENDPOINT: ${{ vars.SANDTRACE_ENDPOINT }}
          SANDTRACE_ENDPOINT_HEADERS: Authorization=Bearer ${{ secrets.COLLECTOR_TOKEN }}
          OTEL_EXPORTER_OTLP_HEADERS: Authorization=Bearer%20${{ secrets.COLLECTOR_TOKEN }}  # for traces and metrics

  gate:
    needs: end-to-end
    if: ${{ !cancelled() }}  # a skipped job would count as passed
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.base.sha }}
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install "$PACKAGE"
        env:
          PACKAGE: ${{ vars.SANDTRACE_PACKAGE }}
      - name: Judge the run by the base branch's policy
        run: sandtrace check --run "$RUN_ID" --policy-ref "$BASE"
        env:
          RUN_ID: ${{ needs.end-to-end.outputs.run-id }}
          BASE: ${{ github.event.pull_request.base.sha }}
          SANDTRACE_STORE: ${{ vars.SANDTRACE_STORE }}
          SANDTRACE_STORE_HEADERS: ${{ secrets.SANDTRACE_STORE_HEADERS }}
