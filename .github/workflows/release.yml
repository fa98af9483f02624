# Builds and tries the packages of each platform. For a tag, it attaches them to a draft release.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  package:
    strategy:
      matrix:
        include:
          # Zig links against an old glibc, so that one binary serves most distributions.
          - { runner: ubuntu-24.04, flags: --zig --compatibility manylinux2014 }
          - { runner: ubuntu-24.04-arm, flags: --zig --compatibility manylinux2014 }
          - { runner: macos-15, flags: "" }
          - { runner: macos-15-intel, flags: "" }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: scripts/package ${{ matrix.flags }}
      - run: scripts/test-packages
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist/*
          if-no-files-found: error

  release:
    if: github.ref_type == 'tag'
    needs: package
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: artifacts
      # Each platform has made the same launcher for npm, so one copy replaces another.
      - name: Gather the packages
        run: |
          mkdir dist
          find artifacts -type f -exec cp {} dist \;
          test -f "dist/pgrecast-${GITHUB_REF_NAME#v}.tgz"
          (cd dist && sha256sum -- * > ../SHA256SUMS)
      - run: gh release create "$GITHUB_REF_NAME" --draft --title "$GITHUB_REF_NAME" dist/* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
