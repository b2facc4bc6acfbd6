name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    name: Build for ${{ matrix.target }}
    strategy:
      matrix:
        include:
          - { target: x86_64, runner: ubuntu-24.04 }
          - { target: aarch64, runner: ubuntu-24.04-arm }
          - { target: windows, runner: ubuntu-24.04 }
    runs-on: ${{ matrix.runner }}
    container: debian:bookworm
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: scripts/build-release ${{ matrix.target }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: build/release/flightrec*
          if-no-files-found: error

  selftest:
    name: Run the program on ${{ matrix.target }}
    needs: build
    strategy:
      matrix:
        include:
          - { target: x86_64, runner: ubuntu-24.04 }
          - { target: aarch64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 15
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: ${{ matrix.target }}
      - run: |
          install flightrec-linux-${{ matrix.target }} flightrec
          sudo ./flightrec selftest

  publish:
    name: Add checksums, and draft the release
    needs: selftest
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum flightrec* >SHA256SUMS
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: .
      - if: github.ref_type == 'tag'
        run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --generate-notes ./*
        env:
          GH_TOKEN: ${{ github.token }}
