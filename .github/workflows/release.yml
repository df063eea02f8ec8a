name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    strategy:
      matrix:
        debian: [12, 13]
    container: debian:${{ matrix.debian }}
    steps:
      - uses: actions/checkout@v4
      # The trained models are not in the repository, and CI=true would insist on them.
      - run: CI=false scripts/test

  files:
    needs: test
    runs-on: ubuntu-24.04
    container: debian:12
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends bzip2 ca-certificates curl git
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          micromamba-binary-path: /usr/local/bin/micromamba
      - run: scripts/build-release
      - run: scripts/test-release
      - uses: actions/upload-artifact@v4
        with:
          name: tercel
          path: build/dist
