"""Training a whole sign model: its members' runs, its calibration, and its files."""

import hashlib
import shutil
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from pkgutil import resolve_name

from filelock import FileLock, Timeout

from geo.cnn.signs.member import Member
from geo.cnn.signs.model import MANIFEST, Manifest, SignModel
from geo.cnn.signs.run import Run
from geo.cnn.signs.scoring import Score, calibrated, score
from geo.cnn.signs.settings import KNOWN_SHARE, NETS, SignSettings
from geo.cnn.training import read_history
from geo.cnn.training_device import Device
from geo.imagery.errors import GeoError, UsageError
from geo.imagery.progress import Progress
from geo.imagery.signs import gtsrb
from geo.imagery.signs.records import SignData, fingerprint
from geo.imagery.signs.split import Split
from geo.workspace.files import write_whole


def without_classes(data: SignData, left_out: Sequence[int]) -> SignData:
    """The data less some classes. The test set keeps them, as signs that must come back unknown."""
    if absent := sorted(set(left_out) - set(data.class_names)):
        raise UsageError(f"The data has no class {absent[0]} to leave out.")
    names = {i: name for i, name in data.class_names.items() if i not in left_out}
    if len(names) < 2:
        raise UsageError("At least two classes must be left to train on.")
    return replace(
        data,
        class_names=names,
        train=[sign for sign in data.train if sign.class_id in names],
        validation=[sign for sign in data.validation if sign.class_id in names],
    )


def train_model(
    data: SignData,
    split: Split,
    settings: SignSettings,
    folder: Path,
    device: Device,
    progress: Progress,
    known_share: float = KNOWN_SHARE,
) -> tuple[Manifest, Score]:
    """Train what is not trained yet and write the model. Returns its score on held-out signs.

    Each member's run has a folder under `runs/` that is named for its settings and data. So the
    same command resumes, a larger ensemble reuses the members there are, and no run is overwritten.
    """
    class_ids, net = sorted(data.class_names), NETS[settings.net]
    mirrored = {a: b for a, b in gtsrb.MIRRORED.items() if data.is_gtsrb and b in class_ids}
    data_id = fingerprint([*split.train, *split.validation])
    runs = []
    for i in range(settings.members):
        preprocessing, seed = settings.preprocessing_of(i), settings.seed + i
        where = folder / "runs" / _run_name(settings, preprocessing, seed, data_id)
        run = Run(
            settings, seed, preprocessing, split, class_ids, mirrored, where, device, progress
        )
        try:
            with FileLock(where / ".lock", blocking=False):
                resolve_name(net.trainer)(run)
        except Timeout:
            raise GeoError(f"Another process is training {where}.") from None
        runs.append(run)

    progress("Calibrating", 0, 1)
    names = [data.class_names[i] for i in class_ids]
    unfitted = Manifest(class_ids, names, [_member(run, "net") for run in runs])
    manifest = calibrated(SignModel(folder, unfitted), split.validation, known_share)
    held_out = score(SignModel(folder, manifest), split.validation)
    progress("Calibrating", 1, 1)
    training = {
        "settings": asdict(replace(settings, epochs=settings.epoch_count)),
        "data": {"layout": data.layout, "fingerprint": data_id, "split": split.how},
        "pictures": {"training": len(split.train), "validation": len(split.validation)},
        "known_share": known_share,
        "device": str(device),
        "validation_accuracy": held_out.accuracy.value,
        "runs": {run.folder.name: _effort(run) for run in runs},
    }
    members = [_member(run, "refit" if run.exported("refit").exists() else "net") for run in runs]
    return _save(replace(manifest, members=members, training=training), folder), held_out


def _run_name(settings: SignSettings, preprocessing: str, seed: int, data_id: str) -> str:
    options = settings.epoch_count, sorted(settings.augment), settings.l2, settings.batch_norm
    digest = hashlib.sha256(repr((options, preprocessing, data_id)).encode()).hexdigest()
    return f"{settings.net}-seed{seed}-{digest[:8]}"


def _member(run: Run, step: str) -> Member:
    def trained(part: str) -> str | None:
        return str(run.exported(part)) if run.exported(part).exists() else None

    return Member(
        str(run.exported(step)),
        trained("locator"),
        NETS[run.settings.net].side,
        run.preprocessing,
        run.seed,
        glance=trained("glance") if run.is_first else None,
        peek=trained("peek") if run.is_first else None,
    )


def _effort(run: Run) -> dict[str, int]:
    epochs = [e for file in run.folder.glob("*/history.json") for e in read_history(file.parent)]
    return {
        "epochs": len(read_history(run.folder / "net")),
        "wall_s": round(sum(epoch.wall_s for epoch in epochs)),
        "cpu_s": round(sum(epoch.cpu_s for epoch in epochs)),
    }


def _save(manifest: Manifest, folder: Path) -> Manifest:
    """Copy the members out of their runs, so that the files `signs*` are the whole model."""

    def copied(source: str) -> str:
        step = Path(source).parent
        name = f"signs-{step.parent.name}-{step.name}.tflite"
        write_whole(folder / name, partial(shutil.copyfile, source))
        return name

    with FileLock(folder / ".lock"):
        members = [
            replace(
                member,
                net=copied(member.net),
                locator=member.locator and copied(member.locator),
                glance=member.glance and copied(member.glance),
                peek=member.peek and copied(member.peek),
            )
            for member in manifest.members
        ]
        saved = replace(manifest, members=members)
        write_whole(folder / MANIFEST, lambda path: path.write_text(saved.to_json()))
        used = {name for member in members for name in member.files}
        for file in folder.glob("signs-*-seed*.tflite"):
            if file.name not in used:
                file.unlink()
    return saved
