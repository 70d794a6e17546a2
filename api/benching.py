"""Scoring classical and neural methods on the same splits."""

import platform
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from geo.api.paths import PathLike
from geo.bench.county import LINEAR, CountyBench
from geo.bench.location import LocationBench
from geo.bench.own import Describer, OwnMethod, VectorFile
from geo.bench.results import BenchResult
from geo.bench.searches import Searches
from geo.bench.settings import BenchSettings
from geo.bench.signs import SignsBench
from geo.bench.trials import make_trials
from geo.cnn.county.settings import NETS
from geo.county.study import CountyStudy
from geo.imagery.errors import GeoError, UsageError
from geo.imagery.labels import label_places
from geo.imagery.photo import Place
from geo.imagery.progress import Progress, silent
from geo.imagery.queries import read_queries
from geo.imagery.signs.reader import read_signs
from geo.report.bench import bench_page
from geo.report.tables import write_bench
from geo.retrieval.methods import METHODS, indexed_methods
from geo.retrieval.references import Stage
from geo.retrieval.registry import FEATURES
from geo.retrieval.threads import core_count
from geo.workspace.location import workspace_folder
from geo.workspace.snapshot import Snapshot
from geo.workspace.splits import Survey

_TASKS = ("location", "county", "signs")
_LIBRARIES = (
    *("geo", "numpy", "numba", "faiss-cpu", "opencv-contrib-python-headless", "scikit-learn"),
    *("keras", "tensorflow", "ai-edge-litert"),
)

_Bench = LocationBench | CountyBench | SignsBench


def bench(
    task: str | None = None,
    settings: BenchSettings | None = None,
    *,
    queries: PathLike | None = None,
    methods: Iterable[str | Path | Describer] = (),
    data: PathLike | None = None,
    regions: PathLike | None = None,
    everything: bool = False,
    out: PathLike | None = None,
    workspace: PathLike | None = None,
    progress: Progress = silent,
    notify: Callable[[str], None] | None = None,
) -> BenchResult:
    """Score `location`, `county` or `signs`; by default the first two, and with `data` all three.

    The default methods are the indexed ones and a quickly trained net; `everything` adds the rest.
    `methods` may name others, and may hold your own: a `Describer`, or a `.npz` file of vectors.
    Yours join the defaults unless some of ours are named too. `queries` are later photos of the
    indexed streets, with positions. `out` is a folder for the results. `notify` is told how long
    the run will take. What is computed is cached, so a second call resumes or just reads.

    Raises:
        GeoError: there is no workspace, or its places allow no protocol.
    """
    settings, tell = settings or BenchSettings(), notify or (lambda _: None)
    if task not in (None, *_TASKS):
        raise UsageError(f"There is no task {task!r}. Choose {', '.join(_TASKS)}.")
    if (data is None) == (task == "signs") and task is not None:
        raise UsageError("--data PATH gives the signs for `geo bench signs`, which needs it.")
    names, own = _sort_out(methods)
    if task == "signs" and own:
        raise UsageError("Your own method can enter location and county, but not signs.")
    folder, result = workspace_folder(workspace), BenchResult()
    if out is not None:
        Path(out).expanduser().mkdir(parents=True, exist_ok=True)
    benches: list[_Bench] = []
    if task != "signs":
        stage = Stage(Survey(Snapshot(folder)), progress)
        result.synthetic = stage.survey.snapshot.synthetic
        searched, learners = _choose(stage, task, names, everything, result)
        trials = make_trials(stage, _outside(queries, stage, result), settings, result)
        if not trials:
            raise GeoError("\n".join(["There is nothing to score.", *result.skipped]))
        result.splits += [trial.info for trial in trials]
        searches = Searches(stage, searched, own, trials[0])
        if task != "county" and searches.kinds:
            benches.append(LocationBench(searches, trials, settings))
        if task != "location":
            try:
                file = None if regions is None else Path(regions).expanduser()
                study = CountyStudy(stage, label_places(stage.survey.places, file), tell)
                result.notes += study.labels.notes(stage.survey.places)
                benches.append(CountyBench(study, searches, learners, trials, settings))
            except GeoError as error:
                if task or regions:
                    raise
                result.skipped.append(f"County: {error}")
    if data is not None:
        signs = read_signs(Path(data).expanduser(), None, progress)
        result.skipped += [f"{file.path}: {file.reason}" for file in signs.skipped]
        named = names if task else []
        benches.append(SignsBench(signs, named, everything, folder, settings, progress))

    tell(f"This should take {_duration(sum(part.expected_s() for part in benches))}.")
    for part in benches:
        part.run(result)
    result.settings = {**asdict(settings), "queries": queries and str(queries)}
    result.environment = _environment()
    if out is not None:
        write_bench(result, Path(out).expanduser())
        bench_page(result).save(Path(out) / "bench.html")
    return result


def _sort_out(methods: Iterable[str | Path | Describer]) -> tuple[list[str], list[OwnMethod]]:
    names, own = [], list[OwnMethod]()
    for method in [methods] if isinstance(methods, str) else methods:
        if isinstance(method, Path) or (
            isinstance(method, str) and method.lower().endswith(".npz")
        ):
            own.append(VectorFile(Path(method).expanduser()))
        elif isinstance(method, str):
            names.append(method)
        elif isinstance(getattr(method, "name", None), str) and hasattr(method, "describe"):
            own.append(method)
        else:
            raise UsageError("Your own method needs a `name` and a method `describe(image)`.")
    taken = [*METHODS, "chance", *(method.name for method in own)]
    if clash := [name for name in taken if taken.count(name) > 1]:
        raise UsageError(f"Two methods are called {clash[0]!r}. Give yours another name.")
    return names, own


def _choose(
    stage: Stage, task: str | None, names: Sequence[str], everything: bool, result: BenchResult
) -> tuple[list[str], list[str]]:
    """The search methods, the most accurate last, and the learners of the county task."""
    indexed = indexed_methods(stage.survey.snapshot)
    choices = [*METHODS, *(() if task == "location" else (LINEAR, *reversed(NETS)))]
    names = [name.lower() for name in names]
    if unknown := [name for name in names if name not in choices]:
        raise UsageError(f"There is no method {unknown[0]!r}. Choose from {', '.join(choices)}.")
    quick = [*indexed, LINEAR, "small", *(["pretrained"] if "dinov2" in indexed else [])]
    chosen = [name for name in choices if name in (choices if everything else names or quick)]
    if others := [name for name in choices if name not in chosen and not names]:
        result.skipped.append(f"{', '.join(others)}: slow, or not indexed. --all adds them.")
    for name in [name for name in chosen if name in METHODS and name not in indexed]:
        try:
            for feature in METHODS[name].features:
                if feature not in stage.survey.snapshot.features:
                    FEATURES[feature]().prepare(views=2, progress=stage.progress)
        except GeoError as error:
            chosen.remove(name)
            result.skipped.append(f"{name}: {error}")
    return [n for n in chosen if n in METHODS], [n for n in chosen if n not in METHODS]


def _outside(source: PathLike | None, stage: Stage, result: BenchResult) -> list[Place] | None:
    """The given queries that can be scored. The demo brings its own."""
    if source is None:
        source = stage.survey.places[0].photos[0].path.parent.with_name("revisits")
        if not (stage.survey.snapshot.synthetic and any(source.glob("*"))):
            return None
    found, skipped = read_queries(Path(source).expanduser(), each=True)
    result.skipped += [f"{file.path}: {file.reason}" for file in skipped]
    placed = [query for query in found if query.position]
    if not placed:
        raise GeoError(f"No photo in {source} has a position, so no answer can be checked.")
    if len(placed) < len(found):
        first = next(query.name for query in found if not query.position)
        result.skipped.append(
            f"{len(found) - len(placed):,} queries, such as {first}: no position."
        )
    return placed


def _duration(seconds: float) -> str:
    if seconds < 45:
        return "under a minute"
    return (
        f"about {seconds / 60:.0f} min" if seconds < 5400 else f"about {seconds / 3600:.1f} hours"
    )


def _environment() -> dict[str, object]:
    described = Path("/proc/cpuinfo")
    lines = described.read_text().splitlines() if described.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return {
        "processor": next(models, platform.processor() or platform.machine()),
        "cores": core_count(),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        **{name: _version(name) for name in _LIBRARIES},
    }


def _version(name: str) -> str | None:
    try:
        return version(name)
    except PackageNotFoundError:
        return None
