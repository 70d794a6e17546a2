"""Every command that needs no network, timed cold, warm and as a call in a running program."""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from geo.bench.timing import run
from geo.imagery.progress import Progress

_PHONE_PX, _PANORAMA_PX = (4032, 3024), (5760, 2880)
_SIGN_PX = 48

# A command is a thin shell round one function of the API. The second call has nothing to import.
_TWICE = """
import time
from geo.cli.main import app, main

def again():
    started = time.perf_counter()
    app(standalone_mode=False)
    print("", 1000 * (time.perf_counter() - started))

try:
    main()
except SystemExit as end:
    if end.code:
        raise
    again()
"""

_SMALL = (
    "demo . --places 10",
    "search panorama",
    "search phone.jpg",
    "search 360.jpg",
    "search panorama --report r.html",
    "demo . --places 100",
    "index photos",
    "index photos --dry-run",
    "search revisits --each",
    "train-cnn --net small",
    "predict county panorama",
    "bench",
    "train-cnn signs --data signs --epochs 1",
    "predict signs signs",
    "bench signs --data signs",
    "show places",
    "show hsv phone.jpg",
    "show hog phone.jpg",
    "show surf phone.jpg",
    "show signs signs",
    "show preprocessing signs",
    "show augmentation signs",
    "show predictions signs/0",
    "show net",
    "show activations county panorama/north.jpg",
    "show training",
)
_OWN = ("info", "search panorama", "search phone.jpg", "search 360.jpg", "show places")


@dataclass(frozen=True)
class CommandTime:
    """The first run compiles and computes, and the second finds that cached.

    `call_ms` is a third run in the second's process: the Python function, with its imports done.
    """

    command: str
    first_ms: float
    second_ms: float
    call_ms: float
    peak_mb: float | None


def time_every_command(
    folder: Path, workspace: Path | None, progress: Progress
) -> Iterator[CommandTime]:
    """Work in a new demo in `folder`. The commands that only read are also run on `workspace`."""
    folder.mkdir()
    shell = os.environ | {"NUMBA_CACHE_DIR": str(folder / "numba"), "GEO_WORKSPACE": ".geo"}
    commands = [(line, line.split()) for line in _SMALL]
    if workspace:
        commands += [
            (f"{line}, in the workspace", [*line.split(), "--workspace", str(workspace)])
            for line in _OWN
        ]
    for done, (name, arguments) in enumerate(commands):
        progress("Timing every command", done, len(commands))
        first = run([sys.executable, "-m", "geo.cli", *arguments], folder, shell)
        both = run([sys.executable, "-c", _TWICE, *arguments], folder, shell)
        call_ms = float(both.output.split()[-1])
        yield CommandTime(f"geo {name}", first.ms, both.ms - call_ms, call_ms, first.peak_mb)
        if not done:
            _write_inputs(folder)


def _write_inputs(folder: Path) -> None:
    """A phone's photo, a 360° photo and three classes of signs, all made of the demo's views."""
    with Image.open(folder / "panorama" / "north.jpg") as view:
        view.resize(_PHONE_PX).save(folder / "phone.jpg", quality=92)
        view.resize(_PANORAMA_PX).save(folder / "360.jpg", quality=92)
    for number, path in enumerate(sorted((folder / "photos").glob("*.jpg"))):
        with Image.open(path) as view:
            for kind in range(3):
                (folder / "signs" / str(kind)).mkdir(parents=True, exist_ok=True)
                crop = view.crop((300, 120 * kind + 60, 300 + _SIGN_PX, 120 * kind + 60 + _SIGN_PX))
                crop.save(folder / "signs" / str(kind) / f"crop{number}.png")
