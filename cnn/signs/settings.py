"""What can be chosen when a sign net is trained. Light to import."""

import math
from dataclasses import dataclass

from geo.imagery.errors import UsageError


@dataclass(frozen=True, slots=True)
class Net:
    """`trainer` names a function of a `Run`.

    `preprocessing` maps each choice to its name in `PREPROCESSING`. An ensemble takes them in turn.
    """

    trainer: str
    side: int
    epochs: int
    preprocessing: dict[str, str]


NETS = {
    "compact": Net("geo.cnn.signs.compact:train_compact", 40, 12, {"colour-lcn": "colour-lcn"}),
    "ciresan": Net(
        "geo.cnn.signs.published:train_ciresan", 32, 50, {"lcn": "fine-lcn", "clahe": "clahe"}
    ),
    "inception": Net("geo.cnn.signs.published:train_inception", 32, 350, {"scaled": "scaled"}),
}
AUGMENT_NAMES = ("zoom", "sharpen", "contrast", "translate", "rotate", "salt-pepper", "replicate")
KNOWN_SHARE = 0.97
"""The share of held-out signs that the threshold for `known` lets through, by default."""


@dataclass(frozen=True, slots=True)
class SignSettings:
    """`epochs` and `preprocessing` default to the net's own; `members` above 1 make an ensemble.

    `augment`, `l2` and `batch_norm` are the options of `inception`. The classes in `leave_out` are
    kept from the net, to see whether it then says that it does not know them.
    """

    net: str = "compact"
    epochs: int | None = None
    seed: int = 0
    members: int = 1
    preprocessing: str | None = None
    augment: tuple[str, ...] = ()
    l2: float = 0.0
    batch_norm: bool = False
    leave_out: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        if self.net not in NETS:
            raise UsageError(f"No sign net is called {self.net!r}. Choose {', '.join(NETS)}.")
        if self.preprocessing not in (None, *(choices := NETS[self.net].preprocessing)):
            raise UsageError(f"The preprocessing of {self.net} is {' or '.join(choices)}.")
        if unknown := sorted(set(self.augment) - set(AUGMENT_NAMES)):
            choose = ", ".join(AUGMENT_NAMES)
            raise UsageError(f"No augmentation is called {unknown[0]!r}. Choose from {choose}.")
        if self.net != "inception" and (self.augment or self.l2 or self.batch_norm):
            raise UsageError("Augmentations, L2 and batch normalisation are options of inception.")
        if self.epoch_count < 1 or self.members < 1:
            raise UsageError("The numbers of epochs and of members must be at least 1.")
        if not 0 <= self.seed < 2**31:
            raise UsageError(f"The seed must lie between 0 and {2**31 - 1}.")
        if not 0 <= self.l2 < math.inf:
            raise UsageError("The L2 weight must be zero or more.")

    @property
    def epoch_count(self) -> int:
        return NETS[self.net].epochs if self.epochs is None else self.epochs

    def preprocessing_of(self, member: int) -> str:
        """The name in `PREPROCESSING` of what the member with this number sees."""
        choices = NETS[self.net].preprocessing
        return choices[self.preprocessing or list(choices)[member % len(choices)]]
