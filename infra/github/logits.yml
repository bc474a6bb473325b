# For .github/workflows/ of a repository whose changes could move logits. It judges each pull request against
# the nightly baselines, as a trial. The runner must be on a node of the cluster, with `farm` on its PATH.
name: logits

on: pull_request

permissions:
  contents: read

concurrency:
  group: logits-${{ github.ref }}
  cancel-in-progress: true

jobs:
  trial:
    # A job file is code, so a fork's must not reach the cluster. In a public repository a fork can change
    # this line too: require approval for outside workflows there.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: [self-hosted, linux]
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Judge the logits
        env:
          FARM_DB: ${{ secrets.FARM_DB }}
          RAY_ADDRESS: ${{ vars.RAY_ADDRESS }}
          RAY_AUTH_MODE: token
          RAY_AUTH_TOKEN: ${{ secrets.RAY_AUTH_TOKEN }}
          COMMIT: ${{ github.event.pull_request.head.sha }}
        run: exec farm submit logits.yaml --trial --strict --tag "commit=$COMMIT" --junit logits.xml
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: logits
          path: logits.xml
