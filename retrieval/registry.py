"""The table of stored features."""

from geo.imagery.errors import GeoError
from geo.retrieval.feature import AnyFeature
from geo.retrieval.histograms import Hog, Hsv
from geo.retrieval.keypoints import Keypoints
from geo.retrieval.learned import Resnet
from geo.retrieval.patches import Dinov2
from geo.workspace.catalogue import StoredFeature

FEATURES: dict[str, type[AnyFeature]] = {
    kind.name: kind for kind in (Hsv, Hog, Keypoints, Resnet, Dinov2)
}


def restore(stored: StoredFeature) -> AnyFeature:
    """The feature that made these vectors."""
    try:
        return FEATURES[stored.name](**stored.settings)
    except KeyError, TypeError:
        raise GeoError(
            f"A newer geo made the workspace's {stored.name} vectors. Upgrade."
        ) from None
