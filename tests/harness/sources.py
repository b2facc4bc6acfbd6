"""The project's own files."""

import os
import re
from pathlib import Path

from harness.program import ROOT

GENERATED = re.compile(r"\.git|node_modules|__pycache__|build(-.*)?")


def source_files(*suffixes):
    """Paths from the root, for the files with one of these suffixes; "" is none."""
    found = []
    for folder, subfolders, names in os.walk(ROOT):
        subfolders[:] = [name for name in subfolders if not GENERATED.fullmatch(name)]
        found += [Path(folder, name) for name in names]
    return sorted(str(path.relative_to(ROOT)) for path in found if path.suffix in suffixes)
