"""Check that the pins resolve to wheels on every platform that run.py accepts.

One lock file lists every wheel of every pin, from metadata alone. Each install is then planned offline.
"""

import os
import subprocess
import sys
import tempfile

from uv import find_uv_bin

from run import MIN_MACOS_VERSION, PYTHON_VERSION, ROOT

PLATFORMS = (
    "x86_64-pc-windows-msvc",
    "aarch64-apple-darwin",
    "x86_64-manylinux_2_28",
    "aarch64-manylinux_2_28",
)
SOURCE_ONLY_PACKAGE = "surgeo"
"""It publishes no wheel, but is pure Python and needs no compiler."""


def run_uv_pip(*arguments: str) -> None:
    command = [find_uv_bin(), "pip", *arguments, f"--python={sys.executable}"]
    command += [
        f"--python-version={PYTHON_VERSION}",
        "--only-binary=:all:",
        f"--no-binary={SOURCE_ONLY_PACKAGE}",
    ]
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": f"{MIN_MACOS_VERSION}.0"}
    process = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    if process.returncode:
        sys.exit(f"{' '.join(command)}\n{process.stderr}")


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        lock_file = f"{directory}/pylock.toml"
        requirements = ("pyproject.toml", "--extra=dev", "--constraint=constraints.txt")
        run_uv_pip("compile", *requirements, "--universal", f"--output-file={lock_file}")
        for platform in PLATFORMS:
            target = (f"--python-platform={platform}", f"--target={directory}")
            run_uv_pip("sync", lock_file, *target, "--dry-run", "--offline")
    print(f"The pins resolve to wheels for Python {PYTHON_VERSION} on {len(PLATFORMS)} platforms.")


if __name__ == "__main__":
    main()
