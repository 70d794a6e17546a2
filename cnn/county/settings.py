"""What can be chosen when a county net is trained. Light to import."""

from dataclasses import dataclass

from geo.imagery.errors import UsageError


@dataclass(frozen=True, slots=True)
class Net:
    """`plan` names a function from a `Lesson` to a `Plan`. A `pretrained` net reads descriptors,
    and the others thumbnails. One `by_heading` reads a whole place, and the others a view."""

    plan: str
    epochs: int
    pretrained: bool = False
    by_heading: bool = False


NETS = {
    "pretrained": Net("geo.cnn.county.shared:plan_pretrained", 6, pretrained=True),
    "small": Net("geo.cnn.county.shared:plan_small", 30),
    "towers": Net("geo.cnn.county.towers:plan_towers", 16, by_heading=True),
}
ACTIVATIONS = ("relu", "leaky", "prelu")
SPLITS = ("spatial", "random")


@dataclass(frozen=True, slots=True)
class CountySettings:
    """`epochs` defaults to the net's own.

    `activation` and `towers`, the number for each heading, are the options of `towers`. `weights`
    is the DINOv2 of `pretrained`: by default the workspace's, or else `facebook/dinov2-base`.
    """

    net: str = "pretrained"
    epochs: int | None = None
    seed: int = 0
    split: str = "spatial"
    activation: str = "relu"
    towers: int = 2
    weights: str | None = None

    def __post_init__(self) -> None:
        for what, value, choices in (
            ("county net", self.net, NETS),
            ("split", self.split, SPLITS),
            ("activation", self.activation, ACTIVATIONS),
        ):
            if value not in choices:
                raise UsageError(f"No {what} is called {value!r}. Choose {', '.join(choices)}.")
        if self.towers not in (1, 2):
            raise UsageError("A heading has 1 or 2 towers.")
        if self.net != "towers" and (self.activation, self.towers) != ("relu", 2):
            raise UsageError("The activation and the number of towers are options of towers.")
        if self.weights is not None and not NETS[self.net].pretrained:
            raise UsageError(f"{self.net} is trained from scratch, and takes no weights.")
        if self.epoch_count < 1:
            raise UsageError("The number of epochs must be at least 1.")
        if not 0 <= self.seed < 2**31:
            raise UsageError(f"The seed must lie between 0 and {2**31 - 1}.")

    @property
    def epoch_count(self) -> int:
        return NETS[self.net].epochs if self.epochs is None else self.epochs
