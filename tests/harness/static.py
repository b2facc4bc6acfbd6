"""The static programs, and test applications for other processors and C libraries."""

import functools

from harness.program import ROOT, require_tool, succeeds


@functools.cache
def static_program(machine):
    require_tool("apt-get")
    succeeds(ROOT / "scripts" / "build-static", machine)
    return ROOT / "build" / "static" / machine / "flightrec"


def compile_app(compiler, name, output, *flags):
    """tests/apps/NAME/NAME.c. Only <sys/sdt.h>, which suits every processor, comes from this machine's headers."""
    usual = ["-O2", "-fno-optimize-sibling-calls", "-D_GNU_SOURCE", "-pthread"]
    headers = ["-idirafter", "/usr/include/x86_64-linux-gnu"]
    succeeds(require_tool(compiler), *usual, *headers, *flags, ROOT / "tests/apps" / name / f"{name}.c", "-o", output)
    return output
