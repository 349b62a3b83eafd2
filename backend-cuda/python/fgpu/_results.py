"""Runs manifests, and opens their results as pandas tables."""

import io
import json
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from . import _command

if TYPE_CHECKING:
    from pandas import DataFrame

_DTYPES = {"text": "string", "flag": "boolean", "integer": "Int64", "real": "Float64"}
_FOLDER_NOTE = "Results are in "

Value = str | int | float | bool | Path | Sequence["Value"] | Mapping[str, "Value"]


class Results(dict[str, "DataFrame"]):
    """A folder's tables by name, as in `results["cells"]` or `results.scenario_jobs`."""

    def __init__(self, folder: Path, tables: Mapping[str, "DataFrame"]) -> None:
        super().__init__(tables)
        self.folder = folder

    def __getattr__(self, name: str) -> "DataFrame":
        if name not in self:
            raise AttributeError(f"there is no table `{name}`, only {', '.join(self)}")
        return self[name]


def load(folder: str | os.PathLike[str]) -> Results:
    """The tables that `fgpu run` or `fgpu tune` wrote there. An empty field is `pandas.NA`."""
    export = json.loads(_command.output("export-tables", "--", os.fspath(folder)))
    for failure in export["failed"]:
        warnings.warn(f"the tables lack {failure['cell']}: {failure['cause']}", stacklevel=2)
    tables = {
        Path(table["file"]).stem.replace("-", "_"): _frame(table["csv"], table["types"])
        for table in export["tables"]
    }
    return Results(Path(folder), tables)


def _frame(csv: str, types: Mapping[str, str]) -> "DataFrame":
    import pandas

    frame = pandas.read_csv(
        io.StringIO(csv),
        dtype={column: _DTYPES[type] for column, type in types.items()},
        dtype_backend="numpy_nullable",
        skipinitialspace=True,
        # A tenant may be named NA or null.
        keep_default_na=False,
        na_values=[""],
    )
    return frame.dropna(how="all", ignore_index=True)


def run(
    manifest: str | os.PathLike[str],
    *,
    backend: Literal["sim", "cuda"] | None = None,
    device: str | os.PathLike[str] | None = None,
    gpu: str | int | None = None,
    out: str | os.PathLike[str] | None = None,
    exact: bool = False,
    set: Mapping[str, Value] | None = None,
    axes: Mapping[str, Iterable[Value]] | None = None,
) -> Results:
    """Does what `fgpu run` does with these options, and loads the results.

    Bad input or a failed cell raises `Error`. The cells that have ended stay saved.
    """
    # Its lack must not show only after a long run.
    import pandas  # noqa: F401

    named = {"backend": backend, "device": device, "gpu": gpu, "out": out}
    options = [f"--{name}={value}" for name, value in named.items() if value is not None]
    options += ["--exact"] * exact
    options += [f"--set={key}={_toml(value)}" for key, value in (set or {}).items()]
    options += [_axis(key, values) for key, values in (axes or {}).items()]
    notes = _command.notes("run", *options, "--", os.fspath(manifest))
    folder = next(note for note in reversed(notes) if note.startswith(_FOLDER_NOTE))
    return load(out or folder.removeprefix(_FOLDER_NOTE))


def _axis(key: str, values: Iterable[Value]) -> str:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise TypeError(f"the axis `{key}` takes a list of values")
    return f"--axis={key}={','.join(map(_toml, values))}"


def _toml(value: object) -> str:
    match value:
        case str() | int() | float():
            # JSON writes these as TOML does.
            return json.dumps(value, ensure_ascii=False)
        case os.PathLike():
            return _toml(os.fspath(value))
        case np.generic():
            return _toml(value.item())
        case Mapping():
            return "{" + ", ".join(f"{_toml(key)} = {_toml(it)}" for key, it in value.items()) + "}"
        case Iterable():
            return f"[{', '.join(map(_toml, value))}]"
    raise TypeError(f"a manifest has no value like {value!r}")
