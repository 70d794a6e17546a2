"""The `geo` command."""

import atexit
import gc

import typer

from geo.cli import bench, collect, county, photos, search, signs, training
from geo.cli.output import fail
from geo.cli.reports import ShowGroup
from geo.imagery.errors import GeoError, UsageError

app = typer.Typer(
    help="Find where a street photo was taken.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    *(search.demo, photos.index, search.search, bench.bench, training.train_cnn),
    *(photos.remove, photos.info, collect.collect),
):
    app.command()(command)

_predict = typer.Typer(help="Ask a trained net.", no_args_is_help=True)
_predict.command("county")(county.predict_county)
_predict.command("signs")(signs.predict_signs)
app.add_typer(_predict, name="predict")
_show = typer.Typer(help="Draw places, features, signs or nets.", no_args_is_help=True)
app.add_typer(_show, name="show", cls=ShowGroup)
_download = typer.Typer(help="Fetch a public data set.", no_args_is_help=True)
_download.command("gtsrb")(signs.download_gtsrb)
app.add_typer(_download, name="download")


def main() -> None:
    """Run the command line, turning expected failures into one message and an exit status."""
    # Importing the libraries makes many objects and little garbage. Searching them for cycles,
    # on the way and again at exit, would take a quarter of a search's time.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="geo")
    except UsageError as error:
        fail(str(error), status=2)
    except (GeoError, OSError) as error:
        fail(str(error), status=1)
