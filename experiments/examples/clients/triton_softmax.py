"""Runs a Triton kernel on colored buffers, in a partition of `fgpu serve`."""

import fgpu
import numpy as np
import triton
import triton.language as tl


@triton.jit
def softmax(out: tl.tensor, scores: tl.tensor, width: tl.tensor, BLOCK: tl.constexpr) -> None:
    columns = tl.arange(0, BLOCK)
    cells = tl.program_id(0) * width + columns
    row = tl.load(scores + cells, mask=columns < width, other=-float("inf"))
    weights = tl.exp(row - tl.max(row))
    tl.store(out + cells, weights / tl.sum(weights), mask=columns < width)


def main() -> None:
    rows, width = 512, 1000
    scores = np.random.default_rng(0).standard_normal((rows, width), np.float32)
    with fgpu.join() as client:
        out = client.empty(scores.shape, scores.dtype)
        kernel = fgpu.TritonKernel(client, softmax)
        kernel[(rows,)](out, client.array(scores), width, BLOCK=1024)
        weights = client.stream.read(out)
    expected = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(weights, expected, rtol=1e-4)
    print(f"The softmax is right, on {client.sm_count} SMs and {client.color_count} colors.")


if __name__ == "__main__":
    main()
