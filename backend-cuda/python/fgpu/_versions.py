"""The releases of PyTorch and Triton whose insides this package knows."""

import importlib.metadata

from ._library import Error

_TESTED = {"torch": "2.11", "triton": "3.6"}


def require(*packages: str) -> None:
    for package in packages:
        try:
            found = importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            found = "none"
        if not found.startswith(f"{_TESTED[package]}."):
            raise Error(
                f"this needs {package} {_TESTED[package]}, and {found} is installed; "
                f"fgpu's extra `{package}` has the right one"
            )
