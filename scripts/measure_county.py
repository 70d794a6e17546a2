"""Compare county nets on a workspace's spatial split, with all views of a place and with fewer.

    python scripts/measure_county.py WORKSPACE [NET]...

A net that has not been trained on the split is trained first, but not refitted on all places.
"""

import argparse
from pathlib import Path

import numpy as np

from geo.cnn.county.lesson import Views
from geo.cnn.county.settings import NETS, CountySettings
from geo.cnn.scores import Share, balanced_accuracy
from geo.county.study import CountyStudy
from geo.imagery.labels import label_places
from geo.imagery.splits import Role
from geo.retrieval.references import Stage
from geo.workspace.snapshot import Snapshot
from geo.workspace.splits import Survey


def report(study: CountyStudy, net: str) -> None:
    rows = study.rows("spatial", Role.TEST)
    truth, model = study.labels.of_place[rows], study.model(CountySettings(net))
    training = model.manifest.training
    cpu_s = sum(epoch["cpu_s"] for epoch in training["history"])
    print(f"{net}: {training['weights']:,} weights, {cpu_s:,.0f} s of CPU")

    places, rng = study.views(model.encoder(), study.places(rows)), np.random.default_rng(0)
    ways = {"all views": (places, truth)}
    if not NETS[net].by_heading:
        mixed = [Views(rng.permutation(p.inputs), np.full(len(p.inputs), np.nan)) for p in places]
        singles = [Views(v[None], np.full(1, np.nan)) for p in places for v in p.inputs]
        ways["shuffled, with no headings"] = mixed, truth
        ways["each view alone"] = singles, np.repeat(truth, [len(p.inputs) for p in places])
    for way, (views, asked) in ways.items():
        right = model.probabilities(views).argmax(axis=1) == asked
        print(f"  {way}: {Share.of(right)}, balanced {balanced_accuracy(asked, right):.2%}")
    print(f"  the largest region: {Share.of(truth == model.prior.argmax())}")
    if ceiling := study.ceiling_note("spatial", truth):
        print(f"  {ceiling}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("nets", nargs="*", default=["small", "towers"])
    options = parser.parse_args()
    survey = Survey(Snapshot(options.workspace))
    study = CountyStudy(Stage(survey), label_places(survey.places, None), print)
    for net in options.nets:
        report(study, net)


if __name__ == "__main__":
    main()
