"""Collecting open street imagery into a folder that `index` takes as it is."""

from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import date

from geo.api.paths import PathLike, as_paths
from geo.imagery.collect.area import find_area
from geo.imagery.collect.collector import Collected, collect_area
from geo.imagery.collect.mapillary import Mapillary
from geo.imagery.collect.panoramax import Panoramax
from geo.imagery.collect.service import Service, Wanted
from geo.imagery.errors import UsageError
from geo.imagery.progress import Progress, silent

SERVICES: dict[str, Callable[[str | None, bool], Service]] = {
    "panoramax": Panoramax,
    "mapillary": Mapillary,
}


def collect(
    service: str,
    folder: PathLike,
    *,
    bbox: Sequence[float] | None = None,
    regions: PathLike | None = None,
    state: str | None = None,
    county: str | None = None,
    places: int = 1000,
    since: date | None = None,
    until: date | None = None,
    only_360: bool = False,
    full_size: bool = False,
    url: str | None = None,
    progress: Progress = silent,
) -> Collected:
    """Download photos of `places` places, spread evenly over an area, with their credits.

    `service` is `panoramax`, or `mapillary` with a token in `MAPILLARY_TOKEN`. The area is a
    `bbox` (west, south, east, north), a file of `regions`, or a US `state` or `county`. The dates
    are inclusive. Photos are 2,048 pixels wide unless `full_size`. `url` names one Panoramax
    instance. Places that `folder` already holds count, so an interrupted call resumes.

    Raises:
        GeoError: the service failed, or has no photo there. What was downloaded is kept.
    """
    if service.lower() not in SERVICES:
        raise UsageError(f"There is no service {service!r}. Choose from {', '.join(SERVICES)}.")
    if places < 1:
        raise UsageError("Ask for at least one place.")
    if since and until and since > until:
        raise UsageError(f"No date is both since {since} and until {until}.")
    outline = find_area(bbox, None if regions is None else as_paths(regions)[0], state, county)
    source = SERVICES[service.lower()](url, full_size)
    with closing(source.web):
        wanted, path = Wanted(since, until, only_360), as_paths(folder)[0].resolve()
        return collect_area(source, outline, wanted, places, path, progress)
