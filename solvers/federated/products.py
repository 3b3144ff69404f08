"""Large matrix products, which on a CPU go through torch's convolutions.

Those run in oneDNN, which uses a processor's widest instructions whoever made it. `@` runs in MKL, which does not, and
is 2.5 times slower on a recent AMD. A 1 x 1 convolution is the same product, in the same precision.
"""

from torch import Tensor
from torch.nn import functional, grad

_LEAST_MULTIPLICATIONS = 1 << 22
_DILATION = 2  # It changes nothing in a 1 x 1 kernel, but without it torch hands the work back to MKL.


def linear(inputs: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    """`inputs @ weights.T + bias`."""
    if not _is_large(inputs, len(weights)):
        return functional.linear(inputs, weights, bias)
    outputs = functional.conv2d(_as_image(inputs), weights[..., None, None], bias, dilation=_DILATION)
    return outputs.movedim(1, -1).reshape(*inputs.shape[:-1], -1)


def summed_outer(left: Tensor, right: Tensor) -> Tensor:
    """`left.T @ right`."""
    shape = left.shape[1], right.shape[1]
    if not _is_large(right, shape[0]):
        return left.T @ right
    product: Tensor = grad.conv2d_weight(_as_image(right), (*shape, 1, 1), _as_image(left), dilation=_DILATION)  # type: ignore[no-untyped-call]
    return product.reshape(shape)


def _is_large(inputs: Tensor, outputs: int) -> bool:
    return inputs.is_cpu and outputs >= 16 and inputs.numel() * outputs >= _LEAST_MULTIPLICATIONS


def _as_image(rows: Tensor) -> Tensor:
    """One column of pixels, with the features as its channels."""
    return rows.reshape(1, -1, 1, rows.shape[-1]).movedim(-1, 1)
