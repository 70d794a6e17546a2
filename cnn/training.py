"""The training loop of every net: seeded, stopping early, and resuming after a kill.

Everything random in an epoch derives from the seed and the epoch's number, and a checkpoint holds
the optimiser and the dropout generators too. So a resumed run ends with the weights of an
unbroken one.
"""

import json
import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geo.cnn.lite import load_net
from geo.cnn.training_batches import Samples, feed, loading
from geo.cnn.training_device import Device, layers_in
from geo.imagery.errors import GeoError
from geo.imagery.progress import Progress, silent
from geo.workspace.files import write_whole


@dataclass(frozen=True, slots=True)
class Schedule:
    """With `patience`, stop after that many epochs without a lower validation loss, and keep the
    best epoch's weights. Without, keep the last's. An epoch has at least `min_steps` batches."""

    epochs: int
    batch_size: int
    seed: int = 0
    patience: int | None = None
    min_steps: int = 1


@dataclass(frozen=True, slots=True)
class Epoch:
    """One line of the history: the model's loss and metrics, `val_` marking the held-out ones."""

    number: int
    metrics: dict[str, float]
    wall_s: float
    cpu_s: float


@dataclass(frozen=True, slots=True)
class Recipe:
    """`net()` makes the Keras model; `optimizer(steps)` is told how many steps the run has."""

    net: Callable[[], Any]
    optimizer: Callable[[int], Any]
    loss: Any
    metrics: tuple[Any, ...] = ()


def train(
    recipe: Recipe,
    training: Samples,
    validation: Samples | None,
    schedule: Schedule,
    folder: Path,
    device: Device,
    *,
    start_from: Any = None,
    stage: str = "Training",
    progress: Progress = silent,
) -> tuple[Any, list[Epoch]]:
    """Train a net, or go on from the checkpoint in `folder`; return it in float32, and its history.

    `folder` belongs to this one run. It gets `history.json` after every epoch, and `net.keras` in
    place of the checkpoint at the end. `start_from` is a model whose weights the net starts with.
    """
    import keras

    if (folder / "net.keras").exists():
        return load_net(folder / "net.keras"), read_history(folder)
    folder.mkdir(parents=True, exist_ok=True)
    steps = max(training.per_epoch // schedule.batch_size, schedule.min_steps)
    keras.utils.set_random_seed(schedule.seed)
    with layers_in(device.precision):
        model = recipe.net()
    if start_from is not None:
        model.set_weights(start_from.get_weights())
    model.compile(
        recipe.optimizer(steps * schedule.epochs),
        recipe.loss,
        metrics=list(recipe.metrics),
        jit_compile=device.compiled,
    )
    model.optimizer.build(model.trainable_variables)
    history, kept_weights = _restore(model, folder / "checkpoint.npz")

    def report(step: int, logs: object) -> None:
        progress(stage, len(history) * steps + step + 1, schedule.epochs * steps)

    with loading(training.load, device.loaders) as dataset:
        while len(history) < schedule.epochs and not _out_of_patience(history, schedule):
            wall_s, cpu_s = time.perf_counter(), time.process_time()
            seed = (schedule.seed, len(history) + 1)
            batches = training.full_batches(steps, schedule.batch_size, np.random.default_rng(seed))
            fitted = model.fit(
                dataset(batches, seed),
                shuffle=False,
                verbose=0,
                callbacks=[keras.callbacks.LambdaCallback(on_train_batch_end=report)],
            )
            metrics = {name: float(values[0]) for name, values in fitted.history.items()}
            if not math.isfinite(metrics["loss"]):
                raise GeoError(f"Training diverged in epoch {len(history) + 1}. Try another seed.")
            if validation is not None:
                metrics |= _validate(model, validation, schedule)
            wall_s, cpu_s = time.perf_counter() - wall_s, time.process_time() - cpu_s
            history.append(Epoch(len(history) + 1, metrics, wall_s, cpu_s))
            if _epochs_since_best(history, schedule) == 0:
                kept_weights = model.get_weights()
            _save_checkpoint(model, kept_weights, history, folder)

    with layers_in("float32"):
        result = recipe.net()
    result.set_weights(kept_weights)
    write_whole(folder / "net.keras", result.save)
    (folder / "checkpoint.npz").unlink()
    return result, history


def read_history(folder: Path) -> list[Epoch]:
    """The finished epochs of the run in `folder`."""
    return [Epoch(**epoch) for epoch in json.loads((folder / "history.json").read_bytes())]


def _validate(model: Any, samples: Samples, schedule: Schedule) -> dict[str, float]:
    batches = np.array_split(
        np.arange(samples.count), math.ceil(samples.count / schedule.batch_size)
    )
    dataset = feed(samples.load)(batches, (schedule.seed, 0))
    metrics = model.evaluate(dataset, verbose=0, return_dict=True)
    return {f"val_{name}": float(value) for name, value in metrics.items()}


def _epochs_since_best(history: list[Epoch], schedule: Schedule) -> int:
    if schedule.patience is None or not history or "val_loss" not in history[0].metrics:
        return 0
    return len(history) - min(history, key=lambda epoch: epoch.metrics["val_loss"]).number


def _out_of_patience(history: list[Epoch], schedule: Schedule) -> bool:
    return _epochs_since_best(history, schedule) >= (schedule.patience or math.inf)


def _state(model: Any) -> list[Any]:
    return [*model.variables, *model.optimizer.variables]


def _save_checkpoint(
    model: Any, kept_weights: list[NDArray[Any]], history: list[Epoch], folder: Path
) -> None:
    text = json.dumps([asdict(epoch) for epoch in history], indent=1)
    arrays: dict[str, Any] = {f"state{i}": value.numpy() for i, value in enumerate(_state(model))}
    arrays |= {f"kept{i}": weights for i, weights in enumerate(kept_weights)}
    write_whole(folder / "history.json", lambda path: path.write_text(text))
    write_whole(folder / "checkpoint.npz", lambda path: np.savez(path, history=text, **arrays))


def _restore(model: Any, checkpoint: Path) -> tuple[list[Epoch], list[NDArray[Any]]]:
    """Load the checkpoint, if there is one. Return its history and the weights to keep so far."""
    if not checkpoint.exists():
        return [], model.get_weights()
    with np.load(checkpoint) as saved:
        for i, variable in enumerate(_state(model)):
            variable.assign(saved[f"state{i}"])
        history = [Epoch(**epoch) for epoch in json.loads(str(saved["history"]))]
        return history, [saved[f"kept{i}"] for i in range(len(model.weights))]
