"""`geo predict signs`, `geo download gtsrb`, and what `geo train-cnn signs` prints."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from geo import api
from geo.cli.options import WorkspaceOption
from geo.cli.output import JsonFlag, note, print_json, print_table, progress_bars, say

if TYPE_CHECKING:
    from geo.api.signs import SignPrediction, SignTraining
    from geo.cnn.scores import Share
    from geo.cnn.signs.scoring import Score


def print_training(trained: SignTraining, as_json: bool) -> None:
    if as_json:
        print_json(
            {
                "model": trained.name,
                "folder": trained.folder,
                "validation": _score_json(trained.validation),
                "test": trained.test and _score_json(trained.test),
                "members": [
                    {"seed": seed, "test_accuracy": _share_json(score.accuracy)}
                    for seed, score in trained.member_tests.items()
                ],
            }
        )
    else:
        _print_scores(trained)


def predict_signs(
    images: Annotated[
        list[Path], typer.Argument(metavar="IMAGE_OR_FOLDER...", help="Pictures of signs.")
    ],
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="A trained model or its folder. Default: the shipped one."
        ),
    ] = None,
    top: Annotated[int, typer.Option(help="How many classes to show.")] = 5,
    workspace: WorkspaceOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Name the traffic sign in each picture. Crop the picture to roughly one sign."""
    with progress_bars() as progress:
        found = api.predict_signs(
            images, model, top=top, fork=True, workspace=workspace, progress=progress
        )
    for file in found.skipped:
        note(f"Skipped {file.path}: {file.reason}")
    if as_json:
        skipped = [{"image": file.path, "reason": file.reason} for file in found.skipped]
        print_json({"results": list(map(_prediction_json, found.results)), "skipped": skipped})
    else:
        rows = [row for result in found.results for row in _prediction_rows(result)]
        print_table(("Image", "Known", "Class", "Sign", "Probability"), rows)


def download_gtsrb(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where the archives go.")],
    mirror: Annotated[
        str | None, typer.Option(metavar="URL", help="Another address with the same archives.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Fetch GTSRB's official archives. The same command again resumes."""
    with progress_bars() as progress:
        files = api.download_gtsrb(folder, mirror, progress)
    if as_json:
        print_json({"files": files})
    else:
        say("\n".join(map(str, files)))
        note(f"Train on them with: geo train-cnn signs --data {folder}")


def _print_scores(trained: SignTraining) -> None:
    say(f"Validation accuracy: {trained.validation.accuracy}")
    for seed, score in trained.member_tests.items():
        say(f"Test accuracy of seed {seed} alone: {score.accuracy}")
    if test := trained.test:
        worst = min(test.recalls, key=lambda class_id: test.recalls[class_id].value)
        say(f"Test accuracy: {test.accuracy}")
        say(f"Lowest recall: class {worst}, {trained.class_names[worst]}: {test.recalls[worst]}")
        say(f"Expected calibration error: {test.calibration_error:.4f}")
        say(f"Signs of its classes called known: {test.known}")
        if test.others_not_known:
            say(f"Signs of other classes called not known: {test.others_not_known}")
    say(f"Saved in {trained.folder}")
    say(f"Use it with: geo predict signs PHOTO --model {trained.name}")


def _share_json(share: Share) -> dict[str, object]:
    return {"value": share.value, "interval": share.interval, "images": share.total}


def _score_json(score: Score) -> dict[str, object]:
    return {
        "accuracy": _share_json(score.accuracy),
        "recalls": {class_id: recall.value for class_id, recall in score.recalls.items()},
        "known": _share_json(score.known),
        "others_not_known": score.others_not_known and _share_json(score.others_not_known),
        "calibration_error": score.calibration_error,
    }


def _prediction_json(result: SignPrediction) -> dict[str, object]:
    top = [{"class": g.class_id, "name": g.name, "probability": g.probability} for g in result.top]
    return {"image": result.image, "known": result.known, "top": top}


def _prediction_rows(result: SignPrediction) -> list[tuple[str, ...]]:
    first = str(result.image), "yes" if result.known else "no"
    return [
        (
            *(("", "") if rank else first),
            str(guess.class_id),
            guess.name,
            f"{guess.probability:.2%}",
        )
        for rank, guess in enumerate(result.top)
    ]
