"""Optimisers and learning-rate schedules for short runs. Importing this imports Keras."""

from typing import Any

import keras
from keras import ops


def warm_cosine(peak: float, steps: int) -> Any:
    """A learning rate that rises to `peak` over a tenth of the run, then falls to nothing."""
    warmup = max(steps // 10, 1)
    return keras.optimizers.schedules.CosineDecay(
        peak / 50, max(steps - warmup, 1), warmup_target=peak, warmup_steps=warmup
    )


class ConvMuon(keras.optimizers.AdamW):  # type: ignore[misc]
    """Muon (Jordan et al., 2024) for hidden kernels, and AdamW for all other weights.

    Muon steps along the momentum with its singular values made equal, so rare directions are
    learnt as fast as common ones. Keras's own `Muon` hands convolutions to AdamW.
    """

    def __init__(self, learning_rate: Any, weight_decay: float) -> None:
        super().__init__(learning_rate, weight_decay=weight_decay)
        self.exclude_from_weight_decay(var_names=["bias", "beta", "gamma"])

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        if len(variable.shape) < 2 or id(variable) in self._output_ids:
            super().update_step(gradient, variable, learning_rate)
            return
        momentum = self._momentums[self._get_variable_index(variable)]
        velocity = 0.9 * momentum + gradient
        self.assign(momentum, velocity)
        matrix = ops.reshape(gradient + 0.9 * velocity, (-1, variable.shape[-1]))
        # This scale gives the step the size of a usual AdamW step, so that both share one rate.
        step = _orthogonalised(matrix) * (0.2 * max(matrix.shape) ** 0.5)
        self.assign_sub(variable, learning_rate * ops.reshape(step, variable.shape))

    def build(self, variables: list[Any]) -> None:
        super().build(variables)
        last = [variable for variable in variables if len(variable.shape) > 1][-1]
        self._output_ids = {id(last), id(last.value)}


def _orthogonalised(matrix: Any) -> Any:
    """Push the singular values towards one, by Jordan's quintic Newton-Schulz iteration."""
    matrix = matrix / (ops.sqrt(ops.sum(ops.square(matrix))) + 1e-7)
    for _ in range(4):
        gram = ops.matmul(ops.transpose(matrix), matrix)
        matrix = 3.4445 * matrix + ops.matmul(
            matrix, 2.0315 * ops.matmul(gram, gram) - 4.775 * gram
        )
    return matrix
