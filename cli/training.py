"""`geo train-cnn`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from geo import api
from geo.cli import county, signs
from geo.cli.options import RegionsOption, WorkspaceOption, refuse_options
from geo.cli.output import JsonFlag, note, progress_bars
from geo.cli.reports import ReportOption, save_report
from geo.cnn.county import settings as county_nets
from geo.cnn.signs import settings as sign_nets
from geo.imagery.errors import UsageError

_COUNTY: dict[str, Any] = {"rich_help_panel": "County"}
_SIGNS: dict[str, Any] = {"rich_help_panel": "Signs"}


def train_cnn(
    task: Annotated[
        Literal["county", "signs"], typer.Argument(help="What the net is to tell apart.")
    ] = "county",
    net: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help=f"County: {', '.join(county_nets.NETS)}. Signs: {', '.join(sign_nets.NETS)}. "
            "Default: the first.",
        ),
    ] = None,
    epochs: Annotated[int | None, typer.Option(help="Default: the net's own schedule.")] = None,
    seed: Annotated[int, typer.Option(help="Further members take the next seeds.")] = 0,
    name: Annotated[str | None, typer.Option(help="The model's name. Default: TASK-NET.")] = None,
    regions: RegionsOption = None,
    split: Annotated[
        str | None, typer.Option(help="spatial (the default), or random as published.", **_COUNTY)
    ] = None,
    weights: Annotated[
        str | None,
        typer.Option(metavar="NAME_OR_DIR", help="pretrained: which DINOv2.", **_COUNTY),
    ] = None,
    activation: Annotated[
        str | None, typer.Option(help="towers: relu (the default), leaky or prelu.", **_COUNTY)
    ] = None,
    towers: Annotated[
        int | None, typer.Option(help="towers: 2 (the default) or 1 for each heading.", **_COUNTY)
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH", help="GTSRB in any layout, or a subfolder per class.", **_SIGNS
        ),
    ] = None,
    members: Annotated[
        int | None,
        typer.Option(help="Nets in the ensemble. ciresan's published one has 10.", **_SIGNS),
    ] = None,
    preprocess: Annotated[
        str | None, typer.Option(help="ciresan: lcn or clahe. Default: each in turn.", **_SIGNS)
    ] = None,
    augment: Annotated[
        str | None,
        typer.Option(
            metavar="A,B", help=f"inception: any of {', '.join(sign_nets.AUGMENT_NAMES)}.", **_SIGNS
        ),
    ] = None,
    l2: Annotated[
        float | None, typer.Option(help="inception: the weight of the L2 penalty.", **_SIGNS)
    ] = None,
    batch_norm: Annotated[
        bool,
        typer.Option("--batch-norm", help="inception: normalise stem and dense layers.", **_SIGNS),
    ] = False,
    leave_out: Annotated[
        str | None,
        typer.Option(metavar="3,17", help="Classes to keep from the net, as unknown.", **_SIGNS),
    ] = None,
    known_share: Annotated[
        float | None,
        typer.Option(
            help="How many validation signs to call known. Less catches more unknown signs. "
            f"Default: {sign_nets.KNOWN_SHARE}.",
            **_SIGNS,
        ),
    ] = None,
    test: Annotated[
        bool,
        typer.Option("--test", help="Score on the test set. Choose settings without it.", **_SIGNS),
    ] = False,
    report: ReportOption = None,
    workspace: WorkspaceOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Train a net to name the county of a photo, or a traffic sign. Run it again to resume."""
    shared = _given(net=net and net.lower(), epochs=epochs, seed=seed)
    for_county = _given(split=split, weights=weights, activation=activation, towers=towers)
    for_signs = _given(members=members, l2=l2, batch_norm=batch_norm or None)
    run: dict[str, Any] = {"name": name, "workspace": workspace, "notify": note}
    calibration = _given(known_share=known_share)
    if task == "county":
        others = {"preprocess": preprocess, "augment": augment, "leave_out": leave_out}
        refuse_options(
            "geo train-cnn signs", data=data, test=test, **others, **for_signs, **calibration
        )
        settings = county_nets.CountySettings(**shared, **for_county)
        with progress_bars() as progress:
            trained = api.train_county(settings, regions=regions, progress=progress, **run)
        county.print_training(trained, as_json)
        if report:
            page = api.show_training(task, trained.folder, regions=regions, workspace=workspace)
            save_report(page, report)
        return
    refuse_options("geo train-cnn county", regions=regions, **for_county)
    if data is None:
        raise UsageError("Name the signs with --data PATH. `geo download gtsrb DIR` fetches some.")
    try:
        left_out = tuple(map(int, _items(leave_out)))
    except ValueError:
        raise UsageError("--leave-out takes class numbers, such as 3,17.") from None
    recipe = sign_nets.SignSettings(
        **shared, **for_signs, preprocessing=preprocess, augment=_items(augment), leave_out=left_out
    )
    with progress_bars() as progress:
        taught = api.train_signs(data, recipe, test=test, progress=progress, **run, **calibration)
    signs.print_training(taught, as_json)
    if report:
        save_report(api.show_training(task, taught.folder, data=data, test=test), report)


def _given(**options: object) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _items(text: str | None) -> tuple[str, ...]:
    return tuple((text or "").replace(",", " ").split())
