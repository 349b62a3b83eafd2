"""`fgpu.export`."""

import json
import math
import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from .. import _command
from .._library import Error
from . import confine, inductor, mirrors, spans, tracer
from .program import Launch, Place, Program, View

#: A manifest's names of types. Any other is written as bytes.
_TYPES = {
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
    torch.int32: "i32",
    torch.int64: "i64",
}
#: Floats of more bytes than this are drawn anew, and not stored.
_LARGEST_STORED = 64 << 10
#: How far an output of floats may move if atomics add in another order.
_TOLERANCE = 0.01
_MARK = "# Written by fgpu.export, which replaces it."


class _Traced(Exception):
    """Ends the call with its program, before it has any effect."""


def export_model(model: Any, example_input: object, folder: Path, name: str | None) -> Path:
    name = name or folder.resolve().name
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name):
        raise Error(
            f"{name!r} is no name for a workload; give a `name` of letters, digits, - and _"
        )
    table = folder / f"{name}.toml"
    earlier = [folder / f"{name}.{it}" for it in ("toml", "ptx", "fgrec")]
    earlier += (it for it in folder.glob("*.bin") if re.fullmatch(rf"{name}-[a-z]+\d+", it.stem))
    earlier = [it for it in earlier if it.exists()]
    if earlier and not (table.exists() and table.read_bytes().startswith(_MARK.encode())):
        raise Error(f"{earlier[0]} is no earlier export, and would be lost; give another `name`")
    program, args = _trace(model, *inductor.as_arguments(example_input))
    if program.fallbacks:
        outside = ", ".join(program.fallbacks)
        raise Error(f"a workload is made of kernels, and these stay outside Triton: {outside}")
    files = _Workload(name, program, args).files
    folder.mkdir(parents=True, exist_ok=True)
    # An earlier export stays until this one has its recording.
    with tempfile.TemporaryDirectory(dir=folder) as staging:
        for file, contents in files.items():
            Path(staging, file).write_bytes(contents)
        _record(Path(staging, table.name), name)
        for path in (it for it in earlier if it != table):
            path.unlink()
        # The table comes first, since it marks the others as an export's.
        for path in sorted(Path(staging).iterdir(), key=lambda it: it.name != table.name):
            path.replace(folder / path.name)
    return table


def _trace(
    model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Program, Sequence[Any]]:
    def adopt(graph: inductor.InductorGraph) -> Callable[[list[Any]], Any]:
        def trace(flat: list[Any]) -> None:
            raise _Traced(tracer.trace(graph, flat).program, list(flat))

        return trace

    def place(value: Any) -> Any:
        return (
            value.to(spans.DEVICE) if isinstance(value, torch.Tensor | torch.nn.Module) else value
        )

    call = inductor.compile_function(place(model), _sm_count(), adopt)
    try:
        with mirrors.unguarded():
            call(*map(place, args), **{key: place(value) for key, value in kwargs.items()})
    except _Traced as traced:
        return traced.args[0], traced.args[1]
    raise Error("the model launches no kernel")


def _sm_count() -> int:
    if confine.current:
        return confine.current.client.sm_count
    if not torch.cuda.is_available():
        raise Error("exporting needs a card, to tune the model's kernels and to record them")
    return int(torch.cuda.get_device_properties().multi_processor_count)


def _record(table: Path, name: str) -> None:
    # The command records what a manifest would run, on whichever card there is.
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".toml") as manifest:
        included = json.dumps(str(table.resolve()), ensure_ascii=False)
        manifest.write(
            f'name = "export"\ninclude = [{included}]\n[[sweep]]\ndevice = "h100"\n'
            f'partitions = [1]\nmechanisms = ["mps"]\nworkloads = ["{name}"]\ninterferers = []\n'
        )
        manifest.flush()
        _command.notes("record", manifest.name, "--gpu", _release_card())


def _release_card() -> str:
    """Leaves the card quiet, with room for the recorder's log, and gives its UUID."""
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    return f"GPU-{torch.cuda.get_device_properties().uuid}"


class _Workload:
    """The files of a program: its PTX, its data and its table."""

    def __init__(self, name: str, program: Program, args: Sequence[Any]) -> None:
        self._name = name
        self.files = {f"{name}.ptx": program.ptx.encode()}
        #: The name of each buffer, and the bytes of its elements.
        self._buffers: dict[int, tuple[str, int]] = {}
        self._lines: list[str] = []
        launches = [it for it in program.steps if isinstance(it, Launch)]
        places = [it for launch in launches for it in launch.args if isinstance(it, Place)]
        self._grains: dict[int, int] = {}
        for place in places:
            self._grains[place.buffer] = math.gcd(self._grains.get(place.buffer, 0), place.offset)
        tolerance = f", tolerance = {_TOLERANCE}" if program.has_atomics else ""

        for number, input in program.inputs.items():
            kinds = {args[it].dtype for it in input.starts}
            dtype = kinds.pop() if len(kinds) == 1 else torch.uint8
            kind = "state" if input.is_written else "weight" if input.is_resident else "input"
            # A call may leave its state as it was, which would fail the check of an output.
            role = "scratch" if program.outputs else "output"
            keys = f', role = "{role}"' if input.is_written else ""
            self._add(number, kind, dtype, input.length, keys, input.contents(args))
        for number, constant in program.constants.items():
            if number not in program.outputs:
                self._add(number, "constant", torch.uint8, len(constant), "", constant)
        types = {it.place.buffer: it.dtype for it in program.results if isinstance(it, View)}
        for number, length in program.outputs.items():
            keys = ', role = "output"' + (tolerance if types[number].is_floating_point else "")
            self._add(number, "output", types[number], length, keys, program.constants.get(number))
        number, length = program.scratch
        self._add(number, "scratch", torch.uint8, length, ', role = "scratch"')

        lines = [
            _MARK,
            f"[workload.{name}]",
            f'kernel = "{name}.ptx"',
            f'recording = "{name}.fgrec"',
            "launch = [",
            *map(self._launch, launches),
            "]",
            "",
            f"[workload.{name}.buffer]",
            *self._lines,
        ]
        self.files[f"{name}.toml"] = "\n".join([*lines, ""]).encode()

    def _add(
        self,
        number: int,
        kind: str,
        dtype: torch.dtype,
        length: int,
        keys: str,
        contents: torch.Tensor | None = None,
    ) -> None:
        if number not in self._grains or length == 0:
            return
        if dtype not in _TYPES or math.gcd(self._grains[number], length) % dtype.itemsize:
            dtype = torch.uint8
        buffer = f"{kind}{number}"
        self._buffers[number] = (buffer, dtype.itemsize)
        keys = f'type = "{_TYPES.get(dtype, "u8")}", count = {length // dtype.itemsize}{keys}'
        if contents is not None:
            keys += f", fill = {self._fill(buffer, contents.clone().view(dtype))}"
        self._lines.append(f"{buffer} = {{ {keys} }}")

    def _fill(self, buffer: str, values: torch.Tensor) -> str:
        least, most = (it.item() for it in values.aminmax())
        if least == most and math.isfinite(least):
            return repr(least)
        # Noise would not do for a mask.
        is_varied = len(values[:_LARGEST_STORED].float().unique()) > 2
        if values.is_floating_point() and values.nbytes > _LARGEST_STORED and is_varied:
            deviation, mean = (it.item() for it in torch.std_mean(values.float()))
            # A uniform fill of this reach has the same deviation.
            reach = math.sqrt(3) * deviation
            if math.isfinite(reach):
                least, most = max(least, mean - reach), min(most, mean + reach)
                return f"{{ random = {{ min = {least!r}, max = {most!r} }} }}"
        file = f"{self._name}-{buffer}.bin"
        self.files[file] = values.view(torch.uint8).cpu().numpy().tobytes()
        return f'{{ file = "{file}" }}'

    def _launch(self, launch: Launch) -> str:
        return (
            f'  {{ kernel = "{launch.kernel}", grid = {list(launch.grid)}, block = {launch.threads}'
            f", shared_memory = {launch.shared_memory}"
            f", args = [{', '.join(map(self._argument, launch.args))}] }},"
        )

    def _argument(self, arg: Place | float) -> str:
        if not isinstance(arg, Place):
            return f'{{ f32 = "{arg}" }}' if math.isinf(arg) else repr(arg)
        if arg.buffer not in self._buffers:
            # A kernel cannot follow a pointer to no bytes.
            return "0"
        name, width = self._buffers[arg.buffer]
        return json.dumps(f"{name} + {arg.offset // width}" if arg.offset else name)
