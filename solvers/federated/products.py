"""Large matrix products, which on a CPU go through torch's convolutions.

Those run in oneDNN, which uses a processor's widest instructions whoever made it. `@` runs in MKL, which does not, and
is 2.5 times slower on a recent AMD. A 1 x 1 convolution is the same product, in the same precision.
"""

from torch import Tensor
from torch.nn import functional

_LEAST_MULTIPLICATIONS = 1 << 24
_DILATION = 2  # It changes nothing in a 1 x 1 kernel, but without it torch hands the work back to MKL.


def linear(inputs: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    """`inputs @ weights.T + bias`. The image is a column of samples, with their features as its channels."""
    if not _is_large(inputs, len(weights)):
        return functional.linear(inputs, weights, bias)
    image = inputs.reshape(1, -1, 1, inputs.shape[-1]).movedim(-1, 1)
    outputs = functional.conv2d(image, weights[..., None, None], bias, dilation=_DILATION)
    return outputs.movedim(1, -1).reshape(*inputs.shape[:-1], -1)


def product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right`, where `right` is the larger. Its rows are the channels."""
    if not _is_large(right, len(left)):
        return left @ right
    return functional.conv2d(right[..., None], left[..., None, None], dilation=_DILATION)[..., 0]


def _is_large(inputs: Tensor, outputs: int) -> bool:
    return inputs.is_cpu and outputs >= 16 and inputs.numel() * outputs >= _LEAST_MULTIPLICATIONS
