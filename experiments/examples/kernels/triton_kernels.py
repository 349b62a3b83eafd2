"""Ordinary Triton kernels. Run this to write their PTX for an H100; it needs no GPU."""

# Triton comes with no type information.
# mypy: disable-error-code="import-untyped, untyped-decorator"

import sys
import tomllib
from pathlib import Path
from typing import Any

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

FOLDER = Path(__file__).parent
H100 = GPUTarget("cuda", 90, 32)


@triton.jit
def add(x: tl.tensor, y: tl.tensor, out: tl.tensor, n: int, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < n
    tl.store(out + at, tl.load(x + at, inside) + tl.load(y + at, inside), inside)


@triton.jit
def softmax(x: tl.tensor, out: tl.tensor, width: int, BLOCK: tl.constexpr) -> None:
    columns = tl.arange(0, BLOCK)
    at = tl.program_id(0) * width + columns
    row = tl.load(x + at, columns < width, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(out + at, powers / tl.sum(powers, 0), columns < width)


@triton.jit
def gemv(
    weights: tl.tensor,
    x: tl.tensor,
    y: tl.tensor,
    width: int,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Each program takes ROWS rows. `width` is a multiple of BLOCK."""
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    sums = tl.zeros((ROWS, BLOCK), tl.float32)
    for start in range(0, width, BLOCK):
        columns = tl.broadcast_to(start + tl.arange(0, BLOCK)[None, :], ROWS, BLOCK)
        tile = tl.load(weights + rows[:, None] * width + columns)
        sums += tile.to(tl.float32) * tl.load(x + columns).to(tl.float32)
    tl.store(y + rows, tl.sum(sums, 1))


@triton.jit
def matmul(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    n: int,
    TILE: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """Of square matrices. `n` is a multiple of TILE and of DEPTH."""
    rows = (tl.program_id(1) * TILE + tl.arange(0, TILE))[:, None]
    columns = (tl.program_id(0) * TILE + tl.arange(0, TILE))[None, :]
    sums = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, n, DEPTH):
        inner = start + tl.arange(0, DEPTH)
        left = tl.load(a + rows * n + inner[None, :])
        right = tl.load(b + inner[:, None] * n + columns)
        sums = tl.dot(left, right, sums)
    tl.store(c + rows * n + columns, sums)


def export(kernel: Any, types: list[str], warps: int, **constants: int) -> None:
    """Writes a kernel's PTX, whose pointers and sizes must all be multiples of 16."""
    signature = dict(zip(kernel.arg_names, types, strict=False))
    signature |= dict.fromkeys(constants, "constexpr")
    # Triton's launcher sees this in the arguments. Without it no access is a vector.
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(len(types))}
    source = ASTSource(kernel, signature, constants, aligned)
    compiled = triton.compile(source, target=H100, options={"num_warps": warps})
    needs = compiled.metadata
    if needs.global_scratch_size or needs.profile_scratch_size:
        sys.exit(f"{needs.name} needs scratch memory, for which the manifests pass 0")

    path = f"ptx/{needs.name}.ptx"
    block = needs.num_warps * needs.warp_size
    print(f"{path}: block = {block}, shared_memory = {needs.shared}")
    check_launches(path, block, needs.shared)
    (FOLDER / path).parent.mkdir(exist_ok=True)
    (FOLDER / path).write_text(compiled.asm["ptx"], encoding="utf-8")


def check_launches(path: str, block: int, shared_memory: int) -> None:
    """PTX does not tell how much shared memory it uses, and Triton's versions differ."""
    for manifest in FOLDER.glob("*.toml"):
        tables = tomllib.loads(manifest.read_text(encoding="utf-8-sig"))
        for name, workload in tables.get("workload", {}).items():
            if workload.get("kernel") == path and any(
                launch["block"] != block or launch.get("shared_memory", 0) != shared_memory
                for launch in workload["launch"]
            ):
                sys.exit(f"give these to the launches of `{name}` in {manifest}")


if __name__ == "__main__":
    # It names this machine's folders, and results of different files cannot be compared.
    triton.knobs.compilation.disable_line_info = True
    export(add, ["*fp32", "*fp32", "*fp32", "i32"], warps=4, BLOCK=1024)
    export(softmax, ["*fp32", "*fp32", "i32"], warps=4, BLOCK=2048)
    export(gemv, ["*bf16", "*bf16", "*bf16", "i32"], warps=4, ROWS=8, BLOCK=512)
    export(matmul, ["*fp16", "*fp16", "*fp16", "i32"], warps=8, TILE=128, DEPTH=64)
