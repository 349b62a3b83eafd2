"""Launches a call's graph before its checks, and so keeps Python's time out of its latency.

The checks take hundreds of microseconds on a CPU that is not partitioned. Nearly always they pick
the last call's graph again, with the same weights. If they do not, its results are dropped.
"""

import contextlib
import operator
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from . import guards
from .executable import Executable

#: After a wasted run, so many calls wait for their checks. That keeps it out of the percentiles.
_PAUSE = 1000


class _Run(NamedTuple):
    #: An outdated one must give up its memory before the next is made.
    executable: "weakref.ref[Executable]"
    inputs: list[torch.Tensor]

    def is_same(self, other: "_Run") -> bool:
        return self.executable == other.executable and all(
            map(operator.is_, self.inputs, other.inputs)
        )


class _Guess(NamedTuple):
    executable: "weakref.ref[Executable]"
    #: Which of a call's arguments are its inputs.
    keys: list[int | str]
    guards: Any


class HeadStart:
    """Runs the calls of one model."""

    def __init__(self) -> None:
        self._guess: _Guess | None = None
        self._pause = 0
        #: In the call under way, what was launched on a guess, and what the checks have picked.
        self._guessed: _Run | None = None
        self._picked: _Run | None = None

    @contextlib.contextmanager
    def of_call(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Iterator[None]:
        """Goes around the checks of a call, which end in `run`."""
        given = dict(enumerate(args)) | kwargs
        try:
            self._launch_guess(given)
            yield
            self._guess = self._picked and _guess_from(self._picked, given)
        finally:
            self._guessed = self._picked = None

    def run(self, executable: Executable, args: Sequence[Any]) -> list[Any]:
        if not executable.can_run_unchecked:
            return executable(args)
        self._picked = _Run(weakref.ref(executable), executable.inputs_among(args))
        if self._guessed and self._guessed.is_same(self._picked) and not executable.refresh(args):
            self._pause = 0
            return executable(args, has_run=True)
        return executable(args)

    def _launch_guess(self, given: dict[int | str, Any]) -> None:
        if self._pause:
            self._pause -= 1
        elif (guess := self._guess) and (executable := guess.executable()):
            inputs = [given.get(it) for it in guess.keys]
            if guess.guards.check(*inputs):
                # This stands unless `run` finds that the guess was right.
                self._pause = _PAUSE
                self._guessed = _Run(guess.executable, inputs)
                executable.run_unchecked(inputs)


def _guess_from(run: _Run, given: dict[int | str, Any]) -> _Guess | None:
    """There is none if the model has found an input elsewhere, as in a list or a closure."""
    keys = {id(value): key for key, value in given.items()}
    if any(id(it) not in keys for it in run.inputs):
        return None
    return _Guess(run.executable, [keys[id(it)] for it in run.inputs], guards.like(run.inputs))
