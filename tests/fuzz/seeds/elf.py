"""Small real libraries: with symbols, and stripped."""

import subprocess

from harness.program import require_tool

SOURCE = """
int price(int) __asm__("_ZN4Acme5priceEi");
int price(int n) { volatile char room[n]; room[0] = 1; return n > 1 ? price(n - 1) + room[0] : 0; }
int total(int n) { return price(n) + price(n + 1); }
"""


def seeds(folder):
    small = ["-shared", "-fPIC", "-nostdlib", "-Wl,-z,noseparate-code,-z,max-page-size=256,--build-id,--eh-frame-hdr"]
    for name, options in {"framed": ["-O0"], "stripped": ["-O2", "-s"]}.items():
        command = [require_tool("cc"), *small, *options, "-x", "c", "-", "-o", folder / name]
        subprocess.run(command, input=SOURCE, text=True, check=True)
