"""The portable unit tests, and those of Windows alone, built for Windows."""

import pytest

from harness.program import DATA, ROOT
from harness.wine import WINDOWS_BUILD, build, windows_path

pytestmark = [pytest.mark.slow, pytest.mark.build_independent]

UNIT = ROOT / "tests" / "unit"
PROGRAMS = sorted(path.stem for path in [*UNIT.glob("test_*.c"), *UNIT.glob("windows/test_*.c")])


@pytest.mark.parametrize("program", PROGRAMS)
def test_passes(wine, program):
    build(*PROGRAMS)
    environment = {"FLIGHTREC_TEST_DATA": windows_path(DATA)}
    result = wine.run(WINDOWS_BUILD / "tests" / "unit" / f"{program}.exe", environment=environment, cwd=ROOT)
    assert "PASSED" in result.stdout + result.stderr
