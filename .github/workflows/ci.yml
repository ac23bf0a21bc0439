name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    env:
      # The runner has no GPU, and the CUDA build of torch takes several gigabytes.
      UV_TORCH_BACKEND: cpu
    steps:
      - uses: actions/checkout@v4
      # .ci/run installs these only as root. The runner already has a browser.
      - name: Install LaTeX for the tests of the report
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq --no-install-recommends texlive-latex-base texlive-latex-recommended
      - run: .ci/run
