# A tag such as v0.1.0 makes a draft release. A run by hand only builds.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  linux:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    # A binary needs a C library as new as the one that it was built with.
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: apt-get update && apt-get install --yes --no-install-recommends debhelper
      - run: packaging/deb --install
      - run: gridward demo
      - if: github.ref_type == 'tag'
        run: test "$(gridward --version)" = "gridward ${GITHUB_REF_NAME#v}"
      - name: Pack
        run: |
          name=gridward-linux-$(uname -m)
          mkdir dist "$name"
          cp target/release/gridward packaging/gridward.{service,sysusers} LICENSE-* CHANGELOG.md "$name"
          packaging/licences >"$name/third-party-licences.txt"
          tar --create --gzip --file "dist/$name.tar.gz" "$name"
          cp target/debian/*.deb dist
      - uses: actions/upload-artifact@v5
        with:
          name: ${{ matrix.runner }}
          path: dist

  windows:
    runs-on: windows-2025
    env:
      RUSTUP_TOOLCHAIN: "1.95"
      # So that it needs no Visual C++ runtime.
      RUSTFLAGS: -C target-feature=+crt-static
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo build --release --locked --package gridward
      - run: target/release/gridward demo
      - name: Try the service, and see who may read the keys
        shell: pwsh
        run: |
          $PSNativeCommandUseErrorActionPreference = $true
          $env:GRIDWARD_DIR = "$env:ProgramData\Gridward"
          target\release\gridward init --public-url http://127.0.0.1:8002 --upstream http://127.0.0.1:18002
          $readers = (Get-Acl "$env:GRIDWARD_DIR\keys\identity.key").Access.IdentityReference.Value
          if ($readers -notmatch 'SYSTEM|Administrators|OWNER RIGHTS') { throw "The key is open to $readers" }
          target\release\gridward service install
          Start-Service gridward
          Start-Sleep 10
          Stop-Service gridward
          target\release\gridward service uninstall
          if (-not (Select-String 'stopping once' "$env:GRIDWARD_DIR\logs\*")) { throw 'The service did not serve' }
      - name: Pack
        run: |
          packaging/licences >third-party-licences.txt
          7z a dist/gridward-windows-x86_64.zip ./target/release/gridward.exe LICENSE-* CHANGELOG.md third-party-licences.txt
      - uses: actions/upload-artifact@v5
        with:
          name: windows
          path: dist

  draft:
    if: github.ref_type == 'tag'
    needs: [linux, windows]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v6
        with:
          merge-multiple: true
      - run: sha256sum -- gridward* >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes 'See CHANGELOG.md.' -- *
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
