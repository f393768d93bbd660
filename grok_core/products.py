"""A matrix product that is fast on every make of processor."""

import torch.nn.functional as F
from torch import Tensor


def linear(inputs: Tensor, matrix: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`, as a channels-last 1×1 convolution on a CPU.

    That is the public way to oneDNN's kernels, which beat torch's default ones on AMD processors.
    """
    if not inputs.is_cpu:
        return F.linear(inputs, matrix, bias)
    image = inputs.view(1, len(inputs), 1, -1).permute(0, 3, 1, 2)
    # Dilation does nothing to a 1×1 kernel. Without it, a single thread is denied oneDNN.
    product = F.conv2d(image, matrix[..., None, None], bias, dilation=(1, 2))
    return product[0, :, :, 0].T.contiguous()
