"""The search report: for each query its views, the best place's, the runners-up and a map."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from geo.imagery.photo import Place, Position
from geo.imagery.progress import Progress, silent
from geo.imagery.spacing import SAME_PLACE_M
from geo.report.charts import over_photos, strokes
from geo.report.maps import Ground
from geo.report.page import Block, Cells, Chart, Page, Section, Strip
from geo.report.pairing import Pairing
from geo.report.pictures import Picture, Shot, load_shots
from geo.report.style import BLUE, INK, ORANGE, YELLOW
from geo.report.words import confidence_text, position_text, verdict_text
from geo.retrieval.answering import QUERY_CUTS
from geo.retrieval.confidence import LOCATED_CONFIDENCE
from geo.retrieval.extraction import STORED_CUTS
from geo.retrieval.threads import core_count, map_on_cores
from geo.workspace.writer import file_stamp

_MAPPED = 10
_LINES = 40
_SHOWN_VIEWS = 4
_COLUMNS = ("Score", "Error", "Position")


@dataclass(frozen=True)
class Candidate:
    """`error` is in words, and empty if the query has no position."""

    place: Place
    score: float
    error: str
    pairing: Pairing


@dataclass(frozen=True)
class Finding:
    """A query, with only those photos that could be read, and its candidates, best first."""

    query: Place
    located: bool
    confidence: float
    candidates: Sequence[Candidate]


@dataclass(frozen=True)
class _Sizes:
    """The long sides of a query's pictures, in pixels. With 0 they are left out."""

    pair: int
    views: int
    runners_up: int

    @classmethod
    def for_queries(cls, count: int) -> _Sizes:
        if count <= 25:
            return cls(720, 400, 260)
        return cls(480, 240, 160) if count <= 200 else cls(240, 0, 0)


def search_page(
    findings: Sequence[Finding],
    indexed: Sequence[Position],
    basis: str,
    *,
    each: bool = False,
    synthetic: bool = False,
    notes: Sequence[str] = (),
    progress: Progress = silent,
) -> Page:
    """The page of one query or, with `each`, an overview of all. `basis` names the search."""
    writer = _Writer(indexed, basis, len(findings), synthetic)
    if not each:
        return writer.answer(findings[0], notes)
    details = []
    for page in map_on_cores(writer.answer, findings):
        details.append(page)
        progress("Writing the report", len(details), len(findings))
    located = sum(finding.located for finding in findings)
    title = f"Located {located:,} of {len(findings):,} {'queries' if findings[1:] else 'query'}"
    summary = f"By {basis}. Choose a query, on the map or in the table, to see its matches."
    sections = [Section("", writer.overview(findings)), Section("Notes", notes)]
    return Page(title, [summary], sections, synthetic, details)


class _Writer:
    def __init__(
        self, indexed: Sequence[Position], basis: str, queries: int, synthetic: bool
    ) -> None:
        self._ground = Ground(indexed)
        self._backdrop = self._ground.indexed(indexed)
        self._all_places = self._ground.zoom(self._ground.everything)
        self._basis, self._sizes, self._synthetic = basis, _Sizes.for_queries(queries), synthetic

    def overview(self, findings: Sequence[Finding]) -> list[Block]:
        ground, traces = self._ground, []
        answers = [finding.candidates[0].place.position for finding in findings]
        for located, name, marker in (
            (False, "Not located: the most similar place", {"color": ORANGE, "symbol": "x"}),
            (True, "Located", {"color": BLUE}),
        ):
            if rows := [n for n, finding in enumerate(findings) if finding.located == located]:
                names, numbers = [findings[n].query.name for n in rows], [n + 1 for n in rows]
                places = [answers[n] for n in rows]
                traces.append(
                    ground.marks(name, places, {"size": 9, **marker}, names, customdata=numbers)
                )
        cells = [
            (
                finding.query.name,
                "yes" if finding.located else "no",
                confidence_text(finding.confidence),
                *_row(finding.candidates[0]),
            )
            for finding in findings
        ]
        header = "Query", "Located", "Confidence", "Best place", *_COLUMNS
        focus = ground.points(answers)
        return [
            ground.chart("Best guesses", traces, focus, backdrop=self._backdrop, wide=True),
            Cells("Queries", header, cells, linked=True),
        ]

    def answer(self, finding: Finding, notes: Sequence[str] = ()) -> Page:
        sizes, best, pairing = self._sizes, finding.candidates[0], finding.candidates[0].pairing
        side_px = min(sizes.pair * 2 // 3, 400)
        asked = load_shots(finding.query.photos, side_px, QUERY_CUTS)
        photos = best.place.photos if sizes.views else best.place.photos[pairing.photo :][:1]
        found = load_shots(photos, side_px)
        first = [shot.photo for shot in found].index(best.place.photos[pairing.photo])
        pair = min(pairing.query_view, len(asked) - 1), min(first + pairing.cut, len(found) - 1)
        blocks: list[Block] = []
        if sizes.views and len(asked) + len(found) > 2:
            # A 360° query is cut more finely than a stored photo, and its views overlap.
            step = QUERY_CUTS // STORED_CUTS if len(asked) >= QUERY_CUTS else 1
            blocks += [
                self._views(f"Query: {finding.query.name}", asked, pair[0], step),
                self._views(f"Best place: {best.place.name}", found, pair[1], 1),
            ]
        blocks += [
            self._pair(asked[pair[0]], found[pair[1]], pairing, finding.located),
            self._map(finding),
        ]
        ranked = [(str(n), *_row(candidate)) for n, candidate in enumerate(finding.candidates, 1)]
        table = Cells("", ("Rank", "Place", *_COLUMNS), ranked)
        sections = [
            Section("", blocks),
            Section("Ranking", [*self._runners_up(finding.candidates[1:_MAPPED]), table]),
            Section("Notes", notes),
        ]
        title = verdict_text(finding.located, best.place.name)
        return Page(title, [self._summary(finding)], sections, self._synthetic)

    def _summary(self, finding: Finding) -> str:
        best, confidence = finding.candidates[0], finding.confidence
        if finding.located:
            words = "very likely" if confidence >= 0.95 else "probably"
        else:
            words = "perhaps" if confidence >= 0.4 else "probably not"
        text = (
            f"{finding.query.name} was {words} taken within {SAME_PLACE_M:.0f} m of "
            f"{position_text(best.place.position or Position())}: confidence "
            f"{confidence_text(confidence)}, from {self._basis}."
        )
        if not finding.located:
            text += f" It takes {LOCATED_CONFIDENCE:.0%} to count as located."
        return text + (f" Its own position is {best.error} from there." if best.error else "")

    def _views(self, title: str, shots: Sequence[Shot], paired: int, step: int) -> Strip:
        """The views from the paired one on, so that like stands above like."""
        turned, start_deg = [*shots[paired:], *shots[:paired]], shots[paired].heading_deg
        if start_deg is not None:
            turned[1:] = sorted(turned[1:], key=lambda s: ((s.heading_deg or 0) - start_deg) % 360)
        turned = turned[::step][:_SHOWN_VIEWS]
        note = f"{len(turned)} of its {len(shots)} views." if len(turned) < len(shots) else ""
        return Strip(title, [shot.picture(self._sizes.views) for shot in turned], note=note)

    def _pair(self, asked: Shot, found: Shot, pairing: Pairing, located: bool) -> Chart:
        pictures = [shot.picture(self._sizes.pair) for shot in (asked, found)]
        upright = pictures[0].height > pictures[0].width
        shapes = np.array([(picture.width, picture.height) for picture in pictures], float)
        shapes /= shapes[:, [int(upright)]]
        corners = np.array([(0, 0), (shapes[0] + 0.015) * (upright, not upright)])
        sides = ("Left", "Right") if upright else ("Above", "Below")
        note = f"{sides[0]}: the query, {pictures[0].caption}. {sides[1]}: {pictures[1].caption}. "
        matches, traces = pairing.correspondences, []
        if found.pixels is None or file_stamp(found.photo.path) != pairing.stamp:
            note += f"{found.photo.path.name} has moved or changed since it was indexed."
        elif matches is None:
            note += "This method verifies no keypoints; classical and hybrid do."
        elif not len(matches):
            note += "Verification accepted no correspondence."
        else:
            ends = matches[:_LINES, :4].reshape(-1, 2, 2) * shapes.min(axis=1, keepdims=True)
            dots = {"size": 6, "color": YELLOW, "line": {"color": INK, "width": 1}}
            line = {"color": "rgba(240,228,66,0.75)", "width": 1}
            traces = [strokes(ends + corners, mode="lines+markers", line=line, marker=dots)]
            note += f"Verification accepted {len(matches)} correspondences"
            note += f"; the {_LINES} that count most are drawn." if len(matches) > _LINES else "."
            note += "" if located else " Photos of different places yield some too."
        boxes = np.hstack([corners, shapes]).tolist()
        return over_photos("Closest views", list(zip(pictures, boxes, strict=True)), traces, note)

    def _map(self, finding: Finding) -> Chart:
        ground, top = self._ground, finding.candidates[:_MAPPED]
        at = [candidate.place.position for candidate in top]
        labels = [f"{rank}. {candidate.place.name}" for rank, candidate in enumerate(top, 1)]
        edge = {"line": {"color": INK, "width": 1}}
        star = {"symbol": "star", "size": 18, "color": BLUE, **edge}
        traces = [ground.marks("Best guess", at[:1], star, labels[:1], legendrank=1)]
        for rank in range(2, len(top) + 1):  # A trace each, so that a better one covers a worse.
            disc, one = {"size": 18, "color": ORANGE, **edge}, slice(rank - 1, rank)
            number = {"mode": "markers+text", "text": [str(rank)], "textfont": {"size": 11}}
            legend = {"legendgroup": "top", "showlegend": rank == 2}
            traces.insert(
                0, ground.marks(f"Top {len(top)}", at[one], disc, labels[one], **number, **legend)
            )
        if finding.query.position:
            traces.append(ground.truth_mark(finding.query.position))
        focus = ground.points([*at, finding.query.position])
        zooms = {"Best guess": ground.zoom(focus[:1]), "All places": self._all_places}
        return ground.chart("Map", traces, focus, backdrop=self._backdrop, zooms=zooms)

    def _runners_up(self, candidates: Sequence[Candidate]) -> list[Strip]:
        if not (side_px := self._sizes.runners_up) or not candidates:
            return []

        def closest(rank: int, candidate: Candidate) -> Picture:
            place, pairing = candidate.place, candidate.pairing
            shots = load_shots([place.photos[pairing.photo]], side_px * 2 // 3)
            return shots[min(pairing.cut, len(shots) - 1)].picture(side_px, f"{rank}. {place.name}")

        # Decoding nine large photos in turn would take as long as the search.
        with ThreadPoolExecutor(core_count()) as pool:
            pictures = list(pool.map(closest, range(2, _MAPPED + 1), candidates))
        return [Strip("Runners-up, each by its closest view", pictures, 5, 3)]


def _row(candidate: Candidate) -> tuple[str, ...]:
    place = candidate.place
    where = position_text(place.position or Position())
    return place.name, f"{candidate.score:.3f}", candidate.error, where
