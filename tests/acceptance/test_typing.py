import sys
from pathlib import Path

from tests.harness import ROOT


def test_mypy_checks_a_tasks_arguments_even_without_djangos_stubs(project):
    flags = ["--strict", "--no-site-packages", "--ignore-missing-imports", "--follow-imports=silent"]
    sample = Path(__file__).with_name("typed_use.py")
    project.write("use.py", sample.read_text())

    checked = project.spawn(sys.executable, "-m", "mypy", *flags, "use.py", env={"MYPYPATH": str(ROOT)})

    assert checked.process.wait(100) == 0
