"""Install faircore in its own virtual environment, then run a command there.

    python3 run.py [OPTIONS]        open the dashboard
    python3 run.py test [OPTIONS]   run the tests
    python3 run.py lint             check the style, the types and the import rules

On Windows, write py in place of python3.
"""

# Standard library and Python 3.6 syntax only, so that an old Python can print the version error.
import hashlib
import os
import platform
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

ROOT = Path(__file__).resolve().parent
IS_WINDOWS = sys.platform == "win32"
# The pins have wheels for these versions, which .ci/check_wheels.py verifies.
PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()
MIN_MACOS_VERSION = 14
MAX_WINDOWS_DIRECTORY_LENGTH = 259 - len("\\Lib\\site-packages\\") - 167
"""Windows limits a path to 259 characters, and one of torch's licence files takes 167."""
LINTERS = ("ruff check .", "ruff format --check .", "mypy", "lint-imports")
PYTEST_OPTIONS = ("--numprocesses=auto", "--maxprocesses=4", "--dist=worksteal")


def get_platform_error() -> str:
    """Return the reason that faircore cannot be installed with this interpreter, or an empty string."""
    version = ".".join(map(str, sys.version_info[:2]))
    command = f"py -{PYTHON_VERSION} run.py" if IS_WINDOWS else f"python{PYTHON_VERSION} run.py"
    remedy = f"Install Python {PYTHON_VERSION} from https://www.python.org/downloads/ and run: {command}"
    if version != PYTHON_VERSION:
        return f"faircore needs Python {PYTHON_VERSION}, not {version}.\n{remedy}"
    if IS_WINDOWS and "AMD64" not in sys.version:
        return f"faircore needs the 64-bit (x64) Python for Windows, not the 32-bit or ARM64 one.\n{remedy}"
    release, _, architecture = platform.mac_ver()
    if release and (architecture != "arm64" or int(release.split(".")[0]) < MIN_MACOS_VERSION):
        return (
            f"faircore needs macOS {MIN_MACOS_VERSION} or later on Apple silicon, as its PyTorch does. "
            f"This Python is for {architecture}, on macOS {release}."
        )
    return ""


def compute_digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:8]


def get_environment_directory() -> Path:
    """Return .venv, or a shorter path where files inside .venv would exceed Windows' path limit."""
    default = ROOT / ".venv"
    if IS_WINDOWS and len(str(default)) > MAX_WINDOWS_DIRECTORY_LENGTH:
        return Path.home() / ".faircore" / compute_digest(ROOT)
    return default


def get_executable(name: str) -> str:
    return str(get_environment_directory() / (f"Scripts/{name}.exe" if IS_WINDOWS else f"bin/{name}"))


def is_usable(python: str) -> bool:
    """Return whether the interpreter `python` starts, has pip, and is supported."""
    check = "import importlib.util as u, run; assert u.find_spec('pip') and not run.get_platform_error()"
    try:
        return subprocess.call([python, "-B", "-c", check], cwd=ROOT, stderr=subprocess.DEVNULL) == 0
    except OSError:
        return False


def run_command(*command: str, error: str) -> None:
    """Run `command` in the project's root, and exit with `error` if it fails."""
    if subprocess.call(command, cwd=ROOT):
        sys.exit(error)


def install_package(with_dev_tools: bool) -> None:
    """Update the environment. Stamp files are written only on success, so a failed install is retried."""
    directory, python = get_environment_directory(), get_executable("python")
    if not is_usable(python):
        if get_platform_error():
            sys.exit(get_platform_error())
        shutil.rmtree(directory, ignore_errors=True)
        run_command(sys.executable, "-m", "venv", str(directory), error=f"{directory} could not be created.")
    requirements = [(ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt")]
    digest = compute_digest(ROOT, *requirements)
    stamps = [directory / ".installed"] + ([directory / ".installed-dev"] if with_dev_tools else [])
    if all(stamp.exists() and stamp.read_text() == digest for stamp in stamps):
        return
    print(f"Installing faircore in {directory}. The first time takes a few minutes.", flush=True)
    error = "The install stopped, for the reason above. Run the same command to try again."
    package = ".[dev]" if with_dev_tools else "."
    run_command(python, "-m", "pip", "install", "-c", "constraints.txt", "-e", package, error=error)
    print("Compiling the code that draws maps, which takes about a minute.", flush=True)
    run_command(
        python, "-c", "from faircore.inspection.projection import warm_up_umap; warm_up_umap()", error=error
    )
    for stamp in stamps:
        stamp.write_text(digest)


def replace_process(*command: str) -> NoReturn:
    """Run `command` in place of this process, so that it receives the signals and sets the exit status."""
    if not IS_WINDOWS:
        os.execv(command[0], command)
    signal.signal(signal.SIGINT, lambda *_: None)  # Windows sends Ctrl+C to the child process too.
    sys.exit(subprocess.call(command))


def main() -> None:
    action = sys.argv[1] if sys.argv[1:2] in (["test"], ["lint"]) else "dashboard"
    install_package(with_dev_tools=action != "dashboard")
    if action == "dashboard":
        replace_process(get_executable("python"), "-P", "-m", "faircore", "dashboard", *sys.argv[1:])
    os.chdir(ROOT)
    if action == "test":
        os.environ.setdefault("OMP_NUM_THREADS", "1")  # The test processes already occupy every core.
        replace_process(get_executable("python"), "-m", "pytest", *PYTEST_OPTIONS, *sys.argv[2:])
    for name, *options in map(str.split, LINTERS):
        run_command(get_executable(name), *options, error=f"{name} failed.")


if __name__ == "__main__":
    main()
