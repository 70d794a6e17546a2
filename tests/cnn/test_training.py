from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geo.cnn.training import Recipe, Schedule, read_history, train
from geo.cnn.training_batches import Samples
from geo.cnn.training_device import Device, gpu_device
from geo.imagery.errors import GeoError

POINTS = np.random.default_rng(0).normal(size=(64, 4)).astype(np.float32)
SIDES = (POINTS[:, 0] > 0).astype(np.int32)
CPU = Device("CPU")


class Killed(Exception):
    pass


def samples(labels=SIDES, scale=1.0):
    def load(indices, rng):
        noise = rng.normal(0, 0.05, (len(indices), 4))
        return (scale * POINTS[indices] + noise).astype(np.float32), labels[indices]

    return Samples(len(POINTS), load)


@pytest.fixture(scope="module")
def recipe():
    import keras

    from geo.cnn.training_optimizers import ConvMuon, warm_cosine

    def net():
        layers = keras.layers
        hidden = [
            layers.Dense(8, "relu"),
            layers.BatchNormalization(momentum=0.5),
            layers.Dropout(0.1),
        ]
        return keras.Sequential([keras.Input((4,)), *hidden, layers.Dense(2, dtype="float32")])

    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    return Recipe(net, lambda steps: ConvMuon(warm_cosine(0.15, steps), 0.01), loss, ("accuracy",))


def test_a_resumed_run_ends_like_an_unbroken_one(recipe, tmp_path):
    schedule, steps = Schedule(epochs=4, batch_size=8, seed=3), []

    def kill(stage, done, total):
        if done == 20:
            raise Killed

    whole, _ = train(recipe, samples(), None, schedule, tmp_path / "a", CPU)
    with pytest.raises(Killed):
        train(recipe, samples(), None, schedule, tmp_path / "b", CPU, progress=kill)
    assert len(read_history(tmp_path / "b")) == 2
    resumed, history = train(
        recipe, samples(), None, schedule, tmp_path / "b", CPU, progress=lambda *s: steps.append(s)
    )
    assert [step[1:] for step in steps] == [(done, 32) for done in range(17, 33)]
    assert [epoch.number for epoch in history] == [1, 2, 3, 4]
    finished, _ = train(recipe, samples(), None, schedule, tmp_path / "b", CPU, progress=kill)
    for model in (resumed, finished):
        assert all(map(np.array_equal, model.get_weights(), whole.get_weights(), strict=True))
    assert np.mean(np.argmax(whole(POINTS), axis=1) == SIDES) > 0.9


def test_stops_early_and_keeps_the_best_epoch(recipe, tmp_path):
    opposite = Samples(len(POINTS), lambda indices, _: (POINTS[indices], 1 - SIDES[indices]))
    schedule = Schedule(epochs=30, batch_size=16, patience=2)
    model, history = train(recipe, samples(), opposite, schedule, tmp_path, CPU)
    losses = [epoch.metrics["val_loss"] for epoch in history]
    assert len(history) == np.argmin(losses) + 3 < 30
    assert float(recipe.loss(1 - SIDES, model(POINTS))) == pytest.approx(min(losses), rel=1e-4)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_gpus_settings_train_here_too(recipe, tmp_path):
    import keras

    device = replace(gpu_device("any", 7), loaders=2)
    assert (device.precision, device.compiled) == ("mixed_float16", True)
    model, _ = train(recipe, samples(), None, Schedule(1, 8, min_steps=40), tmp_path, device)
    assert np.mean(np.argmax(model(POINTS), axis=1) == SIDES) > 0.9
    assert model.layers[0].compute_dtype == keras.config.dtype_policy().name == "float32"


def test_divergence_is_an_error_and_saves_nothing(recipe, tmp_path):
    with pytest.raises(GeoError, match="diverged"):
        train(recipe, samples(scale=np.inf), None, Schedule(1, 32), tmp_path, CPU)
    assert not list(tmp_path.iterdir())


@given(st.lists(st.integers(0, 12), min_size=1, max_size=30), st.integers(0, 99))
def test_each_sample_gets_its_share_of_an_epoch(quarters, seed):
    repeats = np.array([*quarters, 4 + -sum(quarters) % 4]) / 4
    order = Samples(len(repeats), None, repeats).shuffled(np.random.default_rng(seed))
    assert np.all(np.abs(np.bincount(order, minlength=len(repeats)) - repeats) < 1)
