"""Finding enough of an area's photos to sample from, without listing them all.

The services cut long answers short and have no paging, so a box whose answer is full is split.
That stops once the box is about as small as the sample's spacing: it then needs only one photo.
"""

from collections.abc import Hashable, Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from itertools import islice

import shapely

from geo.imagery.collect.area import Box, Outline, cover
from geo.imagery.collect.sampling import MIN_SPACING_M, rank, spread
from geo.imagery.collect.service import Offer, Page, Service, Wanted
from geo.imagery.collect.web import TooMuch
from geo.imagery.distance import coordinates
from geo.imagery.errors import GeoError, UsageError
from geo.imagery.photo import Position
from geo.imagery.progress import Progress

MAX_BOXES = 250_000
MAX_REFUSALS_IN_A_ROW = 2000

_BOX_TO_SPACING = 1.5
_BATCH_BOXES = 256


class Survey:
    """The search of one area. `notes` gathers what the user should hear of."""

    def __init__(self, service: Service, outline: Outline, wanted: Wanted) -> None:
        """Raises `UsageError` if the area is too large for the service."""
        self.notes: list[str] = []
        self._service, self._outline, self._wanted = service, outline, wanted
        self._pool: dict[Hashable, Offer] = {}
        self._cell_m = 0.0
        self._searched = self._refusals = self._given_up = 0
        too_large = outline.area > MAX_BOXES * service.max_side_deg**2
        boxes = () if too_large else cover(outline, service.max_side_deg)
        self._boxes = list(islice(boxes, MAX_BOXES + 1))
        if too_large or len(self._boxes) > MAX_BOXES:
            raise UsageError(
                f"The area is past the limit of {MAX_BOXES:,} searches. Collect it in parts."
            )

    def run(
        self, count: int, held: Sequence[Position], threads: Executor, progress: Progress
    ) -> list[Offer]:
        """Photos from which `count` more places can be chosen evenly, if there are so many."""
        boxes, full = self._boxes, list[Box]()
        while boxes:
            if self._searched + len(boxes) > MAX_BOXES:
                self.notes.append(
                    f"Stopped at the limit of {MAX_BOXES:,} searches, so the sample is less even."
                )
                break
            refused = self._search_all(boxes, full, threads, progress)
            spacing_m = spread(list(self._pool.values()), count, held).spacing_m
            self._thin(spacing_m)
            coarse = [box for box in full if box.side_m > _BOX_TO_SPACING * spacing_m]
            full = [box for box in full if box.side_m <= _BOX_TO_SPACING * spacing_m]
            parts = (part for box in coarse + refused for part in box.split())
            boxes = [part for part in parts if part.touches(self._outline)]
        if self._given_up:
            self.notes.append(f"The service found {self._given_up:,} spots too dense to list.")
        return list(self._pool.values())

    def _search_all(
        self, boxes: Sequence[Box], full: list[Box], threads: Executor, progress: Progress
    ) -> list[Box]:
        """Search the boxes, add those with full answers to `full`, and return the refused ones."""
        refused, total = [], self._searched + len(boxes)
        for start in range(0, len(boxes), _BATCH_BOXES):
            batch = boxes[start : start + _BATCH_BOXES]
            for box, page in zip(batch, threads.map(self._search, batch), strict=True):
                self._searched += 1
                progress("Searching boxes", self._searched, total)
                if isinstance(page, Page):
                    self._refusals = 0
                    self._keep(self._usable(page.offers))
                    if page.full:
                        full.append(box)
                    continue
                self._refusals += 1
                if self._refusals > MAX_REFUSALS_IN_A_ROW:
                    raise GeoError(f"No box is small enough: {page}")
                if box.side_m > MIN_SPACING_M:
                    refused.append(box)
                else:
                    self._given_up += 1
        return refused

    def _search(self, box: Box) -> Page | TooMuch:
        try:
            page = self._service.search(box, self._wanted)
            if page.full and self._service.filters_360 and not self._wanted.only_360:
                # The cut may have hidden the box's 360° photos.
                spheres = self._service.search(box, replace(self._wanted, only_360=True))
                return Page(page.offers + spheres.offers, full=True)
        except TooMuch as refusal:
            return refusal
        return page

    def _usable(self, offers: Sequence[Offer]) -> list[Offer]:
        """Whether a service honours its filters is not known, so they are applied again."""
        wanted = self._wanted
        offers = [
            o for o in offers if wanted.includes(o.time) and (o.sphere or not wanted.only_360)
        ]
        inside = within(self._outline, [offer.position for offer in offers])
        return [offer for offer, keep in zip(offers, inside, strict=True) if keep]

    def _keep(self, offers: Sequence[Offer]) -> None:
        keys: Iterable[Hashable] = (offer.id for offer in offers)
        if self._cell_m:
            cells = coordinates([offer.position for offer in offers]) // self._cell_m
            keys = map(tuple, cells.tolist())
        for key, offer in zip(keys, offers, strict=True):
            self._pool[key] = min(self._pool.get(key, offer), offer, key=rank)

    def _thin(self, spacing_m: float) -> None:
        """Keep one photo in each cell far finer than the sample, so memory follows its size."""
        if spacing_m > 8 * MIN_SPACING_M:
            offers = list(self._pool.values())
            self._pool, self._cell_m = {}, spacing_m / 4
            self._keep(offers)


def within(outline: Outline, positions: Sequence[Position]) -> list[bool]:
    """Whether each position lies in the outline or on its edge."""
    lons, lats = [p.lon for p in positions], [p.lat for p in positions]
    return list(map(bool, shapely.intersects_xy(outline, lons, lats)))
