"""`geo train-cnn signs`, `geo predict signs` and `geo download gtsrb`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from geo.cli.options import WorkspaceOption
from geo.cli.output import JsonFlag, note, print_json, print_table, progress_bars, say
from geo.cnn.signs.settings import AUGMENT_NAMES, NETS, SignSettings
from geo.imagery.errors import UsageError

if TYPE_CHECKING:
    from geo.api.signs import SignPrediction, SignTraining
    from geo.cnn.signs.scoring import Score, Share

predict_app = typer.Typer(help="Ask a trained net.", no_args_is_help=True)
download_app = typer.Typer(help="Fetch a public data set.", no_args_is_help=True)


class Task(StrEnum):
    SIGNS = "signs"


def register(app: typer.Typer) -> None:
    """Add the commands to `app`."""
    app.command("train-cnn")(train_cnn)
    app.add_typer(predict_app, name="predict")
    app.add_typer(download_app, name="download")


def train_cnn(
    task: Annotated[Task, typer.Argument(help="What the net is to tell apart.")],
    data: Annotated[
        Path,
        typer.Option(
            metavar="PATH", help="GTSRB in any layout, or a folder with a subfolder per class."
        ),
    ],
    net: Annotated[str, typer.Option(metavar="NAME", help=f"{', '.join(NETS)}.")] = "compact",
    epochs: Annotated[int | None, typer.Option(help="Default: the net's own schedule.")] = None,
    seed: Annotated[int, typer.Option(help="Further members take the next seeds.")] = 0,
    members: Annotated[
        int, typer.Option(help="Nets in the ensemble. ciresan's published ensemble has 10.")
    ] = 1,
    preprocess: Annotated[
        str | None, typer.Option(help="ciresan: lcn or clahe. Default: each in turn.")
    ] = None,
    augment: Annotated[
        str, typer.Option(metavar="A,B", help=f"inception: any of {', '.join(AUGMENT_NAMES)}.")
    ] = "",
    l2: Annotated[float, typer.Option(help="inception: the weight of the L2 penalty.")] = 0.0,
    batch_norm: Annotated[
        bool, typer.Option("--batch-norm", help="inception: normalise each convolution.")
    ] = False,
    leave_out: Annotated[
        str, typer.Option(metavar="3,17", help="Classes to keep from the net, as unknown signs.")
    ] = "",
    name: Annotated[str | None, typer.Option(help="The model's name. Default: signs-NET.")] = None,
    test: Annotated[
        bool, typer.Option("--test", help="Score on the test set too. Choose settings without it.")
    ] = False,
    workspace: WorkspaceOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Train a net. The same command again resumes an interrupted run."""
    from geo.api.signs import train_signs

    try:
        left_out = tuple(map(int, _items(leave_out)))
    except ValueError:
        raise UsageError("--leave-out takes class numbers, such as 3,17.") from None
    settings = SignSettings(
        net, epochs, seed, members, preprocess, _items(augment), l2, batch_norm, left_out
    )
    with progress_bars() as progress:
        trained = train_signs(
            data,
            settings,
            name=name,
            test=test,
            workspace=workspace,
            progress=progress,
            notify=note,
        )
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
        _print_training(trained)


@predict_app.command("signs")
def predict_signs(
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE_OR_FOLDER...")],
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
    from geo.api import signs

    with progress_bars() as progress:
        found = signs.predict_signs(images, model, top=top, workspace=workspace, progress=progress)
    for file in found.skipped:
        note(f"Skipped {file.path}: {file.reason}")
    if as_json:
        skipped = [{"image": file.path, "reason": file.reason} for file in found.skipped]
        print_json({"results": list(map(_prediction_json, found.results)), "skipped": skipped})
    else:
        rows = [row for result in found.results for row in _prediction_rows(result)]
        print_table(("Image", "Known", "Class", "Sign", "Probability"), rows)


@download_app.command("gtsrb")
def download_gtsrb(
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    mirror: Annotated[
        str | None, typer.Option(metavar="URL", help="Another address with the same archives.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Fetch GTSRB's official archives. The same command again resumes."""
    from geo.api import signs

    with progress_bars() as progress:
        files = signs.download_gtsrb(folder, mirror, progress)
    if as_json:
        print_json({"files": files})
    else:
        say("\n".join(map(str, files)))
        note(f"Train on them with: geo train-cnn signs --data {folder}")


def _items(text: str) -> tuple[str, ...]:
    return tuple(text.replace(",", " ").split())


def _print_training(trained: "SignTraining") -> None:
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


def _share_json(share: "Share") -> dict[str, object]:
    return {"value": share.value, "interval": share.interval, "images": share.total}


def _score_json(score: "Score") -> dict[str, object]:
    return {
        "accuracy": _share_json(score.accuracy),
        "recalls": {class_id: recall.value for class_id, recall in score.recalls.items()},
        "known": _share_json(score.known),
        "others_not_known": score.others_not_known and _share_json(score.others_not_known),
        "calibration_error": score.calibration_error,
    }


def _prediction_json(result: "SignPrediction") -> dict[str, object]:
    top = [{"class": g.class_id, "name": g.name, "probability": g.probability} for g in result.top]
    return {"image": result.image, "known": result.known, "top": top}


def _prediction_rows(result: "SignPrediction") -> list[tuple[str, ...]]:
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
