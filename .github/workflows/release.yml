# Builds the command for each platform. For a tag such as v0.3.0, it also drafts a release of the archives and wheels.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          # A binary needs the glibc that it was built on, so Linux builds run in a container of Ubuntu 22.04.
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04, container: "buildpack-deps:jammy" }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm, container: "buildpack-deps:jammy" }
          - { target: aarch64-apple-darwin, runner: macos-15 }
          - { target: x86_64-apple-darwin, runner: macos-15-intel }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@1.95.0
      # Only this package: a build of the workspace would switch on the simulation's features.
      - run: cargo build --release --locked -p bucketlog-cli
      - name: Check that the tag names this version
        if: github.ref_type == 'tag'
        run: test "$(target/release/bucketlog --version)" = "bucketlog ${GITHUB_REF_NAME#v}"
      - name: Push the sample records and read them back
        run: |
          export BUCKETLOG_DIR=$RUNNER_TEMP/data
          target/release/bucketlog push quakes examples/earthquakes.jsonl
          target/release/bucketlog read quakes | cmp - examples/earthquakes.jsonl
      - run: .github/archive.sh target/release/bucketlog ${{ matrix.target }} target/dist
      - uses: astral-sh/setup-uv@v6
      - name: Build the wheels of the command and of the Python client, and try them together
        run: |
          tar -xzOf target/dist/*.tar.gz "$(basename target/dist/*.tar.gz .tar.gz)/THIRD-PARTY-LICENSES" >crates/cli/LICENSE-THIRD-PARTY
          (cd crates/cli && uvx 'maturin>=1.9,<2' build --release --out ../../target/dist)
          uv build --wheel --python 3.11 --out-dir target/dist clients/python
          uv venv --python 3.11 "$RUNNER_TEMP/venv"
          uv pip install --python "$RUNNER_TEMP/venv" target/dist/*.whl
          "$RUNNER_TEMP/venv/bin/bucketlog" --version
          "$RUNNER_TEMP/venv/bin/python" -c 'import bucketlog'
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: target/dist
          if-no-files-found: error

  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --verify-tag --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
