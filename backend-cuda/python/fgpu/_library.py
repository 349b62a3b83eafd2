"""The C library, as fgpu.h declares it."""

import ctypes
import functools
import os
from ctypes import Structure, c_double, c_int, c_int64, c_size_t, c_uint, c_uint32, c_uint64
from pathlib import Path

BUFFER, INTEGER, REAL, BYTES = 1, 2, 3, 4


class Error(RuntimeError):
    """Why a call failed."""


class Handle(Structure):
    _fields_ = (("id", c_uint64),)


class Demand(Structure):
    _fields_ = (
        ("weight", c_uint),
        ("deadline_s", c_double),
        ("jobs_per_s", c_double),
        ("runtime_s", c_double),
    )


class Shape(Structure):
    _fields_ = (
        ("grid", c_uint32 * 3),
        ("block", c_uint32 * 3),
        ("shared_memory", c_size_t),
    )


class Arg(Structure):
    _fields_ = (
        ("kind", c_int),
        ("buffer", Handle),
        ("integer", c_int64),
        ("real", c_double),
        ("bytes", ctypes.c_char_p),
        ("size", c_size_t),
    )


class GraphLaunch(Structure):
    _fields_ = (
        ("kernel", ctypes.c_char_p),
        ("shape", Shape),
        ("args", ctypes.POINTER(Arg)),
        ("arg_count", c_size_t),
    )


def path() -> str:
    return os.environ.get("FGPU_LIBRARY") or str(Path(__file__).with_name("libfgpu_client.so"))


@functools.cache
def _load() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(path())
    except OSError as cause:
        raise Error(f"{cause}; on Linux, `pip install .` in fgpu's root builds it") from None
    library.fgpu_error.restype = ctypes.c_char_p
    return library


def call(name: str, *args: object) -> None:
    library = _load()
    if getattr(library, f"fgpu_{name}")(*args) != 0:
        raise Error(library.fgpu_error().decode())


def make(name: str, *args: object) -> Handle:
    """Calls a function whose last parameter receives a handle."""
    handle = Handle()
    call(name, *args, ctypes.byref(handle))
    return handle


def within(value: int, least: int, most: int) -> int:
    """ctypes would wrap a number that does not fit, and say nothing."""
    if not least <= value <= most:
        raise Error(f"{value} is not between {least} and {most}")
    return value


def size(value: int) -> c_size_t:
    return c_size_t(within(value, 0, 2**63 - 1))
