"""Runs each libFuzzer target briefly, from a fixed seed. FLIGHTREC_FUZZ_SECONDS runs each for that long instead."""

import importlib.util
import os
import subprocess

import pytest

from harness.program import ROOT, require_tool

FOLDER = ROOT / "tests" / "fuzz"
BUILD = ROOT / "build" / "fuzz"
NAMES = sorted(path.stem.removeprefix("fuzz_") for path in FOLDER.glob("fuzz_*.c"))
pytestmark = [pytest.mark.slow, pytest.mark.build_independent]


@pytest.fixture(scope="module")
def built():
    compiler = require_tool("clang")
    options = ["-DFLIGHTREC_FUZZ=ON", f"-DCMAKE_C_COMPILER={compiler}", "-DCMAKE_BUILD_TYPE=None"]
    subprocess.run(["cmake", "-S", ROOT, "-B", BUILD, *options, "-DCMAKE_C_FLAGS=-O1 -gline-tables-only"], check=True)
    subprocess.run(["cmake", "--build", BUILD, "--target", "fuzzers", "--parallel", str(os.cpu_count())], check=True)


def write_seeds(name, corpus):
    spec = importlib.util.spec_from_file_location(f"seeds_{name}", FOLDER / "seeds" / f"{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.seeds(corpus)


@pytest.mark.parametrize("name", NAMES)
def test_finds_no_fault(built, scratch, name):
    corpus = scratch / "corpus"
    corpus.mkdir()
    write_seeds(name, corpus)
    assert any(corpus.iterdir())
    seconds = os.environ.get("FLIGHTREC_FUZZ_SECONDS")
    length = [f"-max_total_time={seconds}"] if seconds else ["-seed=1", "-runs=5000", "-max_total_time=5"]
    program = BUILD / "tests" / "fuzz" / f"fuzz_{name}"
    command = [program, *length, "-timeout=30", f"-artifact_prefix={BUILD}/{name}-", corpus]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", cwd=scratch)
    assert result.returncode == 0, result.stderr[-6000:]
    print(name, result.stderr.splitlines()[-1])
