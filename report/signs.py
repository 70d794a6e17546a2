"""Pictures of sign data, of what training does to it, and of a model's answers."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from random import Random

import numpy as np

from geo.cnn.signs.augment import DAMAGE, loose_view, sign_view
from geo.cnn.signs.member import VIEW_MARGINS
from geo.cnn.signs.negatives import clutter, repainted
from geo.cnn.signs.pixels import PREPROCESSING, Image, cut, whole
from geo.cnn.signs.published import AUGMENTATIONS, SIDE, fourfold
from geo.cnn.signs.settings import NETS
from geo.imagery.signs.records import Sign
from geo.report.charts import by_row, likeliest
from geo.report.page import Block, Chart, Strip
from geo.report.pictures import Picture, picture, stretched
from geo.report.style import BLUE, axis, plain, series_marker

ROW = 10
"""Pictures in a row."""


def square(image: Image, side: int = SIDE) -> Image:
    return cut(image, whole(image), side)


def sign_picture(image: Image, caption: str = "") -> Picture:
    return picture(square(image, min(max(image.shape[:2]), 64)), caption, exact=True)


def class_label(class_id: int, name: str) -> str:
    return name if name == str(class_id) else f"{class_id} {name}"


def spread(signs: Sequence[Sign], count: int) -> list[Sign]:
    """Signs from all over the list, as neighbours in it tend to show the same one."""
    rows = np.linspace(0, len(signs) - 1, min(count, len(signs))).round().astype(int)
    return [signs[row] for row in rows]


def samples(signs: Sequence[Sign], labels: Mapping[int, str], count: int) -> list[Strip]:
    by_class = defaultdict(list)
    for sign in sorted(signs, key=lambda sign: sign.class_id):
        by_class[labels[sign.class_id]].append(sign)
    if count == 1:
        middles = [sign_picture(own[len(own) // 2].image, name) for name, own in by_class.items()]
        return [Strip("", middles, 9, 4)]
    return [
        Strip(name, [sign_picture(s.image) for s in spread(own, count)], ROW, ROW, wide=False)
        for name, own in by_class.items()
    ]


def class_counts(parts: Mapping[str, Sequence[Sign]], labels: Mapping[int, str]) -> Chart:
    traces = []
    for number, (name, signs) in enumerate(parts.items()):
        counts = Counter(sign.class_id for sign in signs)
        bars = {"x": [counts[class_id] for class_id in labels], "name": f"{name} ({len(signs):,})"}
        style = {"marker": {"color": series_marker(number)["color"]}, "hoverinfo": "x+name"}
        traces.append({"type": "bar", "orientation": "h", **bars, **style})
    return by_row("Class counts", list(labels.values()), traces, axis("Pictures"), 19, wide=True)


def darkest(signs: Sequence[Sign]) -> list[Sign]:
    return sorted(signs, key=lambda sign: float(sign.image.mean()))[:ROW]


def preprocessings(signs: Sequence[Sign]) -> Iterator[Strip]:
    """The signs before and after each preprocessing, at the size of the net that uses it."""
    yield _row("Before", [square(sign.image) for sign in signs])
    for name, net in NETS.items():
        for choice, key in net.preprocessing.items():
            inputs = PREPROCESSING[key](np.stack([square(s.image, net.side) for s in signs]))
            title = f"{choice}, for {name}"
            if inputs.shape[-1] == 4:
                yield _row(f"{title}: colour", list(map(stretched, inputs[..., :3])))
                yield _row(f"{title}: contrast", list(map(stretched, inputs[..., 3])))
            elif key == "scaled":
                yield _row(title, list(np.rint(255 * inputs).astype(np.uint8)))
            else:
                yield _row(title, list(map(stretched, inputs[..., 0])))


def augmentations(signs: Sequence[Sign]) -> dict[str, list[Strip]]:
    """By net, what its training does to the signs."""
    generator, rng, side = np.random.default_rng(0), Random(0), NETS["compact"].side
    squares = [square(sign.image) for sign in signs]
    copies = np.split(fourfold(np.stack(squares), generator), 4)[1:]
    names = "rotated", "corners moved", "rotated, then corners moved"
    painted = [repainted(sign.image, sign.box_px, rng) for sign in signs]
    compact = {
        **{
            damage.__name__.strip("_"): [damage(square(s.image, side), rng) for s in signs]
            for _, damage in DAMAGE
        },
        "all together, reframed": [
            sign_view(s.image, s.box_px, side, VIEW_MARGINS[0], rng) for s in signs
        ],
        "loose crops, for the locator": [
            loose_view(s.image, s.box_px, clutter(s.image, side, rng), side, rng)[0] for s in signs
        ],
        "repainted, as unknown signs": [square(a, side) for a in painted if a is not None],
        "clutter, as no sign": [clutter(sign.image, side, rng) for sign in signs],
    }
    return {
        "Before": [_row("", squares)],
        "ciresan": [_row(name, list(copy)) for name, copy in zip(names, copies, strict=True)],
        "inception, with --augment": [
            _row(name, [change(image, generator) for image in squares])
            for name, change in AUGMENTATIONS.items()
        ],
        "compact": [_row(name, images) for name, images in compact.items() if images],
    }


def answer(name: str, image: Image, guesses: Mapping[str, float], known: bool) -> list[Block]:
    """A picture, its top five, and its probabilities for all classes in their order."""
    top = sorted(guesses, key=lambda label: -guesses[label])[:5]
    note = "" if known else "Not known: it is no sign of these classes, and these only look alike."
    slots = list(range(len(guesses)))
    bars = {"type": "bar", "x": slots, "y": list(guesses.values())}
    hover = {"hovertext": list(map(plain, guesses)), "hoverinfo": "text+y"}
    least = max(min(guesses.values()), 1e-12)
    up = axis("Probability", type="log", exponentformat="power", range=[np.log10(least) - 0.5, 0])
    step = max(len(guesses) // 10, 1)
    numbers = [plain(label.split(" ")[0]) for label in guesses][::step]
    layout = {"xaxis": axis("Class", tickvals=slots[::step], ticktext=numbers), "yaxis": up}
    everything = [{**bars, **hover, "marker": {"color": BLUE}}]
    return [
        Strip("", [picture(image)], 8, 3),
        likeliest(f"Top five for {name}", top, [guesses[label] for label in top], note),
        Chart(f"All classes for {name}", everything, layout, height_px=220),
    ]


def _row(title: str, images: Sequence[Image]) -> Strip:
    return Strip(title, [picture(image, exact=True) for image in images], ROW, ROW // 2)
