"""The base of a policy in Python, which speaks the lines of JSON for it."""

import contextlib
import json
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

Partition = Mapping[str, object]


class Infeasible(Exception):
    """Why there is no plan, or no prediction for a placement."""


class Prediction(NamedTuple):
    mean_ns: int
    p99_ns: int


class Policy(ABC):
    """Write `plan`, and end the file with `YourPolicy().main()`."""

    @abstractmethod
    def plan(self, view: Any) -> Sequence[Partition]:
        """A partition for each of `view.tenants`, such as `{"sms": range(8)}`.

        Raise `Infeasible` if there is none.
        """

    def runtime(
        self,
        tenant: int,
        *,
        alone: Partition | None = None,
        beside_worst: Partition | None = None,
        among: Sequence[Partition] | None = None,
    ) -> Prediction:
        """The time of a tenant's job in at most one of these placements, or on the whole GPU."""
        if sum(it is not None for it in (alone, beside_worst, among)) > 1:
            raise TypeError("give only one of `alone`, `beside_worst` and `among`")
        _send(ask={"tenant": tenant, "alone": alone, "beside_worst": beside_worst, "among": among})
        answer = json.loads(sys.stdin.readline())
        if "error" in answer:
            raise Infeasible(answer["error"])
        return Prediction(answer["mean_ns"], answer["p99_ns"])

    def main(self) -> None:
        """Answers fgpu until the cell ends. What `plan` prints is shown, and is no answer."""
        with contextlib.redirect_stdout(sys.stderr):
            for line in sys.stdin:
                view = json.loads(line, object_hook=lambda fields: SimpleNamespace(**fields))
                try:
                    _send(plan=self.plan(view))
                except Infeasible as reason:
                    _send(refusal=str(reason))


def _send(**message: object) -> None:
    print(json.dumps(message, default=_plain), file=sys.__stdout__, flush=True)


def _plain(value: Any) -> object:
    """A range, a set, one of NumPy's values or a part of the view, as JSON has it."""
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else list(value)
