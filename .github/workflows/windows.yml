name: Windows

on: [push, pull_request, workflow_dispatch]

permissions:
  contents: read

jobs:
  native:
    name: Build and test on Windows
    runs-on: windows-2022
    timeout-minutes: 60
    defaults:
      run:
        shell: msys2 {0}
    steps:
      - name: Keep line ends as they are
        shell: pwsh
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      # Later releases have Lua 5.5.
      - uses: actions/checkout@v4
        with:
          repository: microsoft/vcpkg
          ref: "2025.06.13"
          path: build/vcpkg
      - uses: msys2/setup-msys2@v2
        with:
          msystem: MINGW64
          pacboy: gcc:p cmake:p ninja:p
          path-type: inherit
      - name: Build
        run: |
          cmake -S . -B build/windows -G Ninja -DFLIGHTREC_TESTS=ON \
            --toolchain "$PWD/build/vcpkg/scripts/buildsystems/vcpkg.cmake" -DVCPKG_MANIFEST_FEATURES=tests \
            -DVCPKG_TARGET_TRIPLET=x64-mingw-static -DVCPKG_HOST_TRIPLET=x64-mingw-static
          cmake --build build/windows
      - name: Unit tests
        run: ctest --test-dir build/windows --output-on-failure --no-tests=error
      - name: Selftest
        run: build/windows/flightrec.exe selftest

  cross:
    name: Cross-compile the shipped program
    runs-on: ubuntu-24.04
    container: debian:bookworm
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: scripts/build-windows
      - uses: actions/upload-artifact@v4
        with:
          name: flightrec-windows-x64
          path: build/windows/flightrec.exe

  shipped:
    name: Run the shipped program
    needs: cross
    strategy:
      fail-fast: false
      matrix:
        system: [windows-2022, windows-2025]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 15
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: flightrec-windows-x64
      - name: Selftest
        run: ./flightrec.exe selftest --keep --in results
      - name: Service
        shell: pwsh
        run: |
          $PSNativeCommandUseErrorActionPreference = $true
          ./flightrec.exe install crash
          ./flightrec.exe snapshot
          ./flightrec.exe verify latest
          ./flightrec.exe uninstall
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: selftest-${{ matrix.system }}
          path: results
