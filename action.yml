name: Prove rewrite rules
description: Proves every rule, searches for rewrite cycles, checks the ledger, and writes reports.
branding:
  icon: check-circle
  color: green

inputs:
  paths:
    description: Files and directories of rules, one on each line. By default, `paths` in [tool.verifier].
    default: ""
  locked:
    description: Fail if proofs/ledger.txt is stale.
    default: "true"
  since:
    description: Check only what differs from this git revision, which must have been fetched.
    default: ""
  shard:
    description: Prove one shard of the rules, written K/N.
    default: ""
  options:
    description: More options of `verify`, one argument on each line, such as `--timeout=30`.
    default: ""
  working-directory:
    description: The directory to run in.
    default: .
  artifact:
    description: The name under which the reports are uploaded, with any shard added. Empty uploads nothing.
    default: proof-report
  python-version:
    description: The Python that runs the verifier. The job's own Python is left as it is.
    default: "3.15"

outputs:
  reports:
    description: The directory that holds report.html, report.md, report.xml and report.sarif.
    value: ${{ steps.gate.outputs.reports }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v7
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false

    # Isolated mode and a directory outside the checkout: no file of a pull request is imported.
    - id: install
      shell: bash
      working-directory: ${{ runner.temp }}
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        home=$(mktemp -d "$RUNNER_TEMP/verifier.XXXXXX")
        "$PYTHON" -I -m venv "$home"
        "$home/bin/python" -I -m pip install --quiet "$GITHUB_ACTION_PATH"
        echo "python=$home/bin/python" >>"$GITHUB_OUTPUT"

    # Inputs arrive in the environment and are passed as array elements, so no shell parses them.
    - id: gate
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ steps.install.outputs.python }}
        PATHS: ${{ inputs.paths }}
        LOCKED: ${{ inputs.locked }}
        SINCE: ${{ inputs.since }}
        SHARD: ${{ inputs.shard }}
        OPTIONS: ${{ inputs.options }}
      run: |
        scratch=$(mktemp -d "$RUNNER_TEMP/proofs.XXXXXX")
        export VERIFIER_CACHE_DIR="$scratch/cache" # With --no-cache: no result of another run is trusted.
        arguments=(--no-cache)
        case "$LOCKED" in
          true) arguments+=(--locked) ;;
          false) ;;
          *) echo "::error::the input 'locked' must be true or false"; exit 2 ;;
        esac
        if [[ -n "$SINCE" ]]; then arguments+=("--since=$SINCE"); fi
        if [[ -n "$SHARD" ]]; then arguments+=("--shard=$SHARD"); fi
        for suffix in html md xml sarif; do arguments+=("--report=$scratch/reports/report.$suffix"); done
        while read -r argument; do
          if [[ -n "$argument" ]]; then arguments+=("$argument"); fi
        done <<<"$OPTIONS"$'\n--\n'"$PATHS"

        status=0
        "$PYTHON" -I -m verifier "${arguments[@]}" || status=$?
        if [[ -f "$scratch/reports/report.md" ]]; then
          cat "$scratch/reports/report.md" >>"$GITHUB_STEP_SUMMARY"
          echo "reports=$scratch/reports" >>"$GITHUB_OUTPUT"
          echo "suffix=${SHARD:+-${SHARD/\//-of-}}" >>"$GITHUB_OUTPUT"
        fi
        exit "$status"

    - if: ${{ !cancelled() && inputs.artifact != '' && steps.gate.outputs.reports != '' }}
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.artifact }}${{ steps.gate.outputs.suffix }}
        path: ${{ steps.gate.outputs.reports }}
