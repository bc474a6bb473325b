# For .github/workflows/ of an engine's repository, such as a fork of transformers. It fails a pull request only
# for what that broke. It starts from an empty database and needs no cluster or secret.
# Set the repository's variable FARM_SOURCE to where pip can get logit-farm, such as a git+https:// URL.
name: logits

on: pull_request

permissions:
  contents: read

concurrency:
  group: logits-${{ github.ref }}
  cancel-in-progress: true

jobs:
  gate:
    # The pull request's code runs here, so keep it off machines of your own.
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with: {path: base, ref: "${{ github.event.pull_request.base.sha }}", persist-credentials: false}
      - uses: actions/checkout@v5
        with: {path: candidate, persist-credentials: false}
      - uses: actions/setup-python@v6
        with: {python-version: "3.11"}
      - name: Install the farm
        env:
          FARM_SOURCE: ${{ vars.FARM_SOURCE }}
        run: pip install "$FARM_SOURCE"
      - name: Write the job
        run: |
          cat > logits.yaml <<'JOB'
          models: [canary:all]
          targets:
            - {name: base, engine: transformers, dtype: float32, packages: [./base]}
            - {name: candidate, engine: transformers, dtype: float32, packages: [./candidate], against: base}
          JOB
      - name: Judge the logits
        env:
          FARM_DB: ${{ runner.temp }}/farm.db
        run: exec farm submit logits.yaml --gate --markdown "$GITHUB_STEP_SUMMARY" --junit logits.xml
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: logits
          path: logits.xml
