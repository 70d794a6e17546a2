"""`geo show`: each command writes a page, and prints its path."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from geo import api
from geo.cli.options import QueryArgument, RegionsOption, WorkspaceOption
from geo.cli.output import JsonFlag, print_json, progress_bars, say
from geo.cli.reports import checked
from geo.imagery.progress import Progress

if TYPE_CHECKING:
    from geo.report.page import Page

app = typer.Typer()

_Out = Annotated[
    Path, typer.Option("--out", "--report", metavar="FILE.html", callback=checked, help="The page.")
]
_Task = Annotated[Literal["county", "signs"], typer.Argument(help="The kind of model.")]
_Model = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="A model or its folder. Default: as in geo predict."),
]
_Signs = Annotated[
    Path, typer.Argument(metavar="IMAGE_OR_DATA", help="A picture of a sign, or a data set.")
]


@app.command()
def places(
    out: _Out = Path("geo-places.html"),
    workspace: WorkspaceOption = None,
    as_json: JsonFlag = False,
) -> None:
    """The indexed places on a map, and in rotating 3-D with their elevations."""
    _write(lambda _: api.show_places(workspace=workspace), out, as_json)


@app.command()
def place(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Its name, or one of its photos.")],
    out: _Out = Path("geo-place.html"),
    workspace: WorkspaceOption = None,
    as_json: JsonFlag = False,
) -> None:
    """The views of one indexed place."""
    _write(lambda _: api.show_place(name, workspace=workspace), out, as_json)


@app.command()
def hsv(
    photos: Annotated[list[Path], typer.Argument(metavar="PHOTO [PHOTO]")],
    out: _Out = Path("geo-hsv.html"),
    workspace: WorkspaceOption = None,
    as_json: JsonFlag = False,
) -> None:
    """The pixels of one or two photos in the HSV cylinder."""
    _write(lambda _: api.show_hsv(photos), out, as_json)


@app.command()
def hog(
    photo: QueryArgument,
    out: _Out = Path("geo-hog.html"),
    workspace: WorkspaceOption = None,
    as_json: JsonFlag = False,
) -> None:
    """A photo's HOG glyphs."""
    _write(lambda _: api.show_hog(photo), out, as_json)


@app.command()
def surf(
    photo: QueryArgument,
    threshold: Annotated[float, typer.Option(help="Of the Hessian. Published: 5000.")] = 100,
    out: _Out = Path("geo-surf.html"),
    workspace: WorkspaceOption = None,
    as_json: JsonFlag = False,
) -> None:
    """A photo's SURF keypoints, as circles with scale and orientation."""
    _write(lambda _: api.show_surf(photo, threshold), out, as_json)


@app.command()
def signs(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="GTSRB, or a subfolder per class.")],
    samples: Annotated[int, typer.Option(min=1, help="Pictures of each class.")] = 10,
    out: _Out = Path("geo-signs.html"),
    workspace: WorkspaceOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Sign data: class counts, samples, and the darkest pictures."""
    _write(lambda progress: api.show_signs(data, samples=samples, progress=progress), out, as_json)


@app.command()
def preprocessing(
    source: _Signs,
    out: _Out = Path("geo-preprocessing.html"),
    workspace: WorkspaceOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Signs before and after each preprocessing."""
    _write(lambda progress: api.show_preprocessing(source, progress=progress), out, as_json)


@app.command()
def augmentation(
    source: _Signs,
    out: _Out = Path("geo-augmentation.html"),
    workspace: WorkspaceOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Signs after each augmentation."""
    _write(lambda progress: api.show_augmentation(source, progress=progress), out, as_json)


@app.command()
def predictions(
    images: Annotated[
        list[Path], typer.Argument(metavar="IMAGE_OR_FOLDER...", help="Pictures of signs.")
    ],
    model: _Model = None,
    out: _Out = Path("geo-predictions.html"),
    workspace: WorkspaceOption = None,
    as_json: JsonFlag = False,
) -> None:
    """The top five and the whole distribution for new pictures of signs."""
    _write(
        lambda p: api.show_predictions(images, model, workspace=workspace, progress=p), out, as_json
    )


@app.command()
def net(
    task: _Task = "county",
    model: _Model = None,
    out: _Out = Path("geo-net.html"),
    workspace: WorkspaceOption = None,
    as_json: JsonFlag = False,
) -> None:
    """A diagram of a trained net."""
    _write(lambda _: api.show_net(task, model, workspace=workspace), out, as_json)


@app.command()
def activations(
    task: _Task,
    photo: Annotated[Path, typer.Argument(metavar="PHOTO", help="A view, or a sign.")],
    model: _Model = None,
    out: _Out = Path("geo-activations.html"),
    workspace: WorkspaceOption = None,
    as_json: JsonFlag = False,
) -> None:
    """What each convolution of a net makes of a photo."""
    _write(lambda _: api.show_activations(task, photo, model, workspace=workspace), out, as_json)


@app.command()
def training(
    task: _Task = "county",
    model: _Model = None,
    data: Annotated[Path | None, typer.Option(metavar="PATH", help="The signs to score.")] = None,
    test: Annotated[bool, typer.Option("--test", help="Score the test signs.")] = False,
    regions: RegionsOption = None,
    out: _Out = Path("geo-training.html"),
    workspace: WorkspaceOption = None,
    as_json: JsonFlag = False,
) -> None:
    """The training report of a model that is already trained."""
    _write(
        lambda progress: api.show_training(
            task,
            model,
            data=data,
            test=test,
            regions=regions,
            workspace=workspace,
            progress=progress,
        ),
        out,
        as_json,
    )


def _write(make: Callable[[Progress], Page], out: Path, as_json: bool) -> None:
    with progress_bars() as progress:
        path = make(progress).save(out)
    if as_json:
        print_json({"report": path})
    else:
        say(str(path))
