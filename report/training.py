"""The parts of a training report: learning curves, scores by class, and the worst mistakes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geo.cnn.scores import Share
from geo.cnn.training import Epoch
from geo.report.charts import by_row, confusion_matrix, curve
from geo.report.page import Cells, Chart, Section, Strip
from geo.report.pictures import Picture
from geo.report.style import Spec, axis, share_axis
from geo.report.words import probability_text

_MISTAKES = 12
_SCORES = ("Precision", "Recall", "F1")


@dataclass(frozen=True)
class Exam:
    """A model's answers on what it did not learn: `what`, such as "test signs".

    `probabilities` is (items, classes), and `truth` has the number of each item's class.
    """

    what: str
    class_names: Sequence[str]
    probabilities: NDArray[Any]
    truth: NDArray[np.intp]
    picture: Callable[[int], Picture]

    @property
    def named(self) -> NDArray[np.intp]:
        return np.asarray(self.probabilities.argmax(axis=1))

    @property
    def summary(self) -> str:
        return f"Accuracy on {self.what}: {Share.of(self.named == self.truth)}."


def learning_curves(runs: Mapping[str, Sequence[Epoch]]) -> Iterator[Chart]:
    """A chart of the loss and one of the accuracy, with solid lines for validation."""
    for metric, y in (("loss", axis("Loss")), ("accuracy", axis("Accuracy", tickformat="~%"))):
        traces: list[Spec] = []
        for number, (run, epochs) in enumerate(runs.items()):
            for key, name, dash in (
                (metric, "training", "dash"),
                (f"val_{metric}", "validation", "solid"),
            ):
                if key in epochs[0].metrics:
                    values = [epoch.metrics[key] for epoch in epochs]
                    series, label = (
                        (number, f"{run}: {name}") if len(runs) > 1 else (len(traces), name)
                    )
                    trace = curve(label, [epoch.number for epoch in epochs], values, series)
                    trace["line"]["dash"], trace["marker"]["maxdisplayed"] = dash, 12
                    traces.append(trace)
        whole = {"dtick": 1} if max(map(len, runs.values())) < 10 else {}
        layout = {"xaxis": axis("Epoch", **whole), "yaxis": y}
        yield Chart(metric.capitalize(), traces, layout, height_px=320 + 30 * len(runs))


def exam_sections(exam: Exam) -> list[Section]:
    from sklearn import metrics

    truth, named, classes = exam.truth, exam.named, np.arange(len(exam.class_names))
    *scores, support = metrics.precision_recall_fscore_support(
        truth, named, labels=classes, average=None, zero_division=np.nan
    )
    # The weakest first. A class with nothing to test on has no recall.
    order = [n for n in np.argsort(scores[2], kind="stable").tolist() if support[n]]
    names = [exam.class_names[n] for n in order]
    traces = [
        curve(name, values[order], range(len(order)), series, mode="markers", hoverinfo="x+name")
        for series, (name, values) in enumerate(zip(_SCORES, scores, strict=True))
    ]
    for trace, size in zip(traces, (14, 9, 6), strict=True):  # So that equal scores all show.
        trace["marker"]["size"] = size
    rows = [
        (
            exam.class_names[n],
            f"{support[n]:,}",
            *("" if np.isnan(values[n]) else f"{values[n]:.1%}" for values in scores),
        )
        for n in order
    ]
    counts = metrics.confusion_matrix(truth, named, labels=classes)
    return [
        Section(
            f"Scores by class, on {exam.what}",
            [
                by_row("Precision, recall and F1", names, traces, share_axis("Score"), 26),
                Cells("The same in figures", ("Class", "Tested", *_SCORES), rows, wide=False),
            ],
        ),
        Section("Worst mistakes", [_mistakes(exam)]),
        Section(
            "Confusion matrix", [confusion_matrix("Confusion", exam.class_names, counts)], True
        ),
    ]


def _mistakes(exam: Exam) -> Strip | str:
    named, sure, names = exam.named, exam.probabilities.max(axis=1), exam.class_names
    wrong = np.flatnonzero(named != exam.truth)
    if not len(wrong):
        return f"There is no mistake among the {exam.what}."
    pictures = [
        replace(
            exam.picture(n),
            caption=f"{names[exam.truth[n]]}, taken for {names[named[n]]} "
            f"({probability_text(sure[n])})",
        )
        for n in wrong[np.argsort(-sure[wrong], kind="stable")[:_MISTAKES]].tolist()
    ]
    note = f"{len(pictures)} of {len(wrong):,}, the most confident first."
    return Strip("", pictures, *((6, 3) if pictures[0].exact else (4, 2)), note=note)
