"""Runs the `fgpu` command that was installed with this package."""

import importlib.metadata
import signal
import subprocess
import sys
from collections.abc import Sequence

from ._library import Error


def _executable() -> str:
    # The environment need not be on PATH, and another release's command may be.
    files = importlib.metadata.files("fgpu") or ()
    return next(str(file.locate()) for file in files if file.name == "fgpu")


def output(*words: str) -> str:
    """What a short command prints."""
    done = subprocess.run(
        [_executable(), *words], check=False, capture_output=True, encoding="utf-8"
    )
    _check(done.returncode, done.stderr.splitlines())
    return done.stdout


def notes(*words: str) -> list[str]:
    """The progress of a long command, which is also shown as it comes."""
    lines = []
    with subprocess.Popen(
        [_executable(), *words],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        # It must get one signal for one Ctrl-C, whether from a terminal or a notebook.
        process_group=0,
    ) as process:
        assert process.stderr is not None
        try:
            for line in process.stderr:
                sys.stderr.write(line)
                lines.append(line.removesuffix("\n"))
        except KeyboardInterrupt:
            # A kill could leave work in flight on a card.
            process.send_signal(signal.SIGINT)
            process.communicate()
            raise
    _check(process.returncode, lines)
    return lines


def _check(status: int, lines: Sequence[str]) -> None:
    if status != 0:
        cause = "\n".join(["", *lines]).rpartition("\nerror: ")
        raise Error(cause[2] if cause[1] else f"fgpu ended with status {status}")
