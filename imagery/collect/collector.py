"""One run of collecting: search the area, choose evenly, download, and replace what fails."""

from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from pathlib import Path

from geo.imagery.collect.area import Outline
from geo.imagery.collect.fetching import fetch_photo
from geo.imagery.collect.folder import Collection, open_collection
from geo.imagery.collect.sampling import MIN_SPACING_M, spread
from geo.imagery.collect.service import Offer, Service, Wanted
from geo.imagery.collect.survey import Survey, within
from geo.imagery.collect.web import Passing, Refused
from geo.imagery.errors import GeoError, PhotoError
from geo.imagery.photo import Position
from geo.imagery.progress import Progress

MAX_FAILURES_IN_A_ROW = 50


@dataclass(frozen=True)
class Failure:
    """A photo that could not be had, by the page that shows it."""

    link: str
    reason: str


@dataclass
class Collected:
    """`places` in the area are now in `folder`. This run `downloaded` some, `panoramas` of them."""

    folder: Path
    places: int = 0
    downloaded: int = 0
    panoramas: int = 0
    failed: list[Failure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def collect_area(
    service: Service,
    outline: Outline,
    wanted: Wanted,
    places: int,
    folder: Path,
    progress: Progress,
) -> Collected:
    """Bring the number of places that `folder` holds in the area up to `places`.

    Raises:
        GeoError: the service failed or has nothing there. What was downloaded is kept.
    """
    survey = Survey(service, outline, wanted)
    with open_collection(folder) as collection, ThreadPoolExecutor(service.workers) as threads:
        run = _Run(service, collection, threads, progress)
        timely = [p.position for p in collection.photos if p.position and wanted.includes(p.time)]
        run.held = [p for p, inside in zip(timely, within(outline, timely), strict=True) if inside]
        try:
            if len(run.held) < places:
                run.fill(survey.run(places - len(run.held), run.held, threads, progress), places)
        except GeoError as error:
            cause = str(error).rstrip(".")
            raise GeoError(f"{cause}. Run the same command again to resume.") from None
        finally:
            service.web.stop()
            threads.shutdown(cancel_futures=True)
    result = run.result
    result.places, result.notes = len(run.held), survey.notes
    if not result.places:
        if result.failed:
            raise GeoError(f"No photo could be downloaded: {result.failed[0].reason}")
        kind = "360° photos" if wanted.only_360 else "photos"
        when = " from those dates" if wanted.since or wanted.until else ""
        raise GeoError(f"{service.name.title()} has no openly licensed {kind}{when} in this area.")
    if result.places < places:
        result.notes.append(
            f"Only {result.places:,} of the {places:,} places could be had, "
            f"at least {MIN_SPACING_M:.0f} m apart."
        )
    return result


class _Run:
    def __init__(
        self, service: Service, collection: Collection, threads: Executor, progress: Progress
    ) -> None:
        self.service, self.collection = service, collection
        self.threads, self.progress = threads, progress
        self.held: list[Position] = []
        self.result = Collected(collection.folder)
        self.failures_in_a_row = 0

    def fill(self, offers: Sequence[Offer], places: int) -> None:
        tried = {photo.path.stem for photo in self.collection.photos}
        while len(self.held) < places:
            offers = [offer for offer in offers if self.stem(offer) not in tried]
            chosen = spread(offers, places - len(self.held), self.held).offers
            if not chosen:
                return
            tried.update(map(self.stem, chosen))
            total = len(self.held) + len(chosen)
            jobs = {self.threads.submit(self.download, offer): offer for offer in chosen}
            for job in as_completed(jobs):
                self.record(jobs[job], job.result())
                self.progress("Downloading photos", len(self.held), total)

    def stem(self, offer: Offer) -> str:
        return f"{self.service.name}-{offer.key}"

    def download(self, offer: Offer) -> str | None:
        """Store the photo, or say why it cannot be had."""
        try:
            data, suffix = fetch_photo(self.service, offer)
        except (Refused, Passing, PhotoError) as error:
            return str(error)
        self.collection.add(self.stem(offer) + suffix, data, offer)
        return None

    def record(self, offer: Offer, failure: str | None) -> None:
        if failure is None:
            self.failures_in_a_row = 0
            self.held.append(offer.position)
            self.result.downloaded += 1
            self.result.panoramas += offer.sphere is not None
            return
        self.result.failed.append(Failure(offer.link, failure))
        self.failures_in_a_row += 1
        if self.failures_in_a_row >= MAX_FAILURES_IN_A_ROW:
            raise GeoError(
                f"{MAX_FAILURES_IN_A_ROW} downloads in a row failed, the last: {failure}"
            )
