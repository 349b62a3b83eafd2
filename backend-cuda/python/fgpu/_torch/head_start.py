"""Launches a call's graph before its checks, and so keeps Python's time out of its latency.

The checks take hundreds of microseconds on a CPU that is not partitioned. Nearly always they pick
the last call's graph again, with the same weights. If they do not, its results are dropped.
"""

import operator
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from . import guards
from .executable import Executable

#: A wrong guess wastes a run. To keep those out of the percentiles, each takes this much credit, of
#: which a call earns 1.
_PRICE = 1000
_MOST_CREDIT = 10 * _PRICE


class _Run(NamedTuple):
    #: An outdated one must give up its memory before the next is made.
    executable: "weakref.ref[Executable]"
    inputs: list[Any]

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
        self._credit = _MOST_CREDIT
        #: In the call under way, what was launched on a guess, and what the next call may repeat.
        self._guessed: _Run | None = None
        self._to_repeat: _Run | None = None

    def call(self, checked: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Calls `checked`, whose checks end in `run`."""
        given = dict(enumerate(args)) | kwargs
        self._credit = min(self._credit + 1, _MOST_CREDIT)
        try:
            self._guessed, self._to_repeat = self._launch_guess(given), None
            results = checked(*args, **kwargs)
            self._guess = self._to_repeat and _guess_from(self._to_repeat, given)
            return results
        finally:
            self._guessed = self._to_repeat = None

    def run(self, executable: Executable, args: Sequence[Any]) -> list[Any]:
        if not executable.can_run_unchecked:
            return executable(args)
        picked = _Run(weakref.ref(executable), executable.inputs_among(args))
        # Weights that have changed for this call may change for each.
        self._to_repeat = None if executable.refresh(args) else picked
        if self._to_repeat and self._guessed and self._guessed.is_same(picked):
            self._credit += _PRICE
        else:
            executable.run_unchecked(picked.inputs)
        return executable(args, has_run=True)

    def _launch_guess(self, given: dict[int | str, Any]) -> _Run | None:
        guess = self._guess
        if not (guess and self._credit >= _PRICE and (executable := guess.executable())):
            return None
        inputs = [given.get(it) for it in guess.keys]
        if not guess.guards.check(*inputs):
            return None
        self._credit -= _PRICE
        executable.run_unchecked(inputs)
        return _Run(guess.executable, inputs)


def _guess_from(run: _Run, given: dict[int | str, Any]) -> _Guess | None:
    """There is none if the model has found an input elsewhere, as in a list or a closure."""
    keys = {id(value): key for key, value in given.items()}
    if any(id(it) not in keys for it in run.inputs):
        return None
    return _Guess(run.executable, [keys[id(it)] for it in run.inputs], guards.like(run.inputs))
