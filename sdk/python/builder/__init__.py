"""The steps of `build.py`. They write only in the author's folder, and need no package to be installed."""

import os
import subprocess
import sys
from pathlib import Path

SDK = Path(__file__).resolve().parent.parent
WORK = Path(".toolcell-build")


class BuildError(Exception):
    """Says what is wrong, and how to put it right."""


def progress(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def run(*command: str | Path, **variables: str) -> tuple[bool, str]:
    """Whether the command succeeded, and all that it wrote."""
    inherited = {
        name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONHOME")
    }
    done = subprocess.run(
        command,
        env=inherited | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )
    return done.returncode == 0, done.stdout.strip()


def run_tool(what: str, *command: str | Path, **variables: str) -> None:
    succeeded, output = run(*command, RUST_BACKTRACE="0", **variables)
    if not succeeded:
        (WORK / "build.log").write_text(output, "utf-8")
        raise BuildError(f"{what} failed:\n{tail(output)}\nAll of its output is in {WORK / 'build.log'}.")


def tail(output: str) -> str:
    return "\n".join(f"  {line[:300]}" for line in output.splitlines()[-12:])
