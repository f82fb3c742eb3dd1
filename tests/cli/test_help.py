import subprocess
import sys

import pytest

CLI_SCRIPT = """
import atexit, sys
atexit.register(lambda: print(sorted({"numpy", "pandas", "torch"} & set(sys.modules))))
from faircore.cli import main
main()
"""


@pytest.mark.parametrize("command", [[], ["compare"], ["studies", "export"]])
def test_help_imports_no_numerical_library(command):
    output = subprocess.check_output([sys.executable, "-c", CLI_SCRIPT, *command, "--help"], text=True)
    assert output.startswith("Usage:")
    assert output.endswith("\n[]\n")
