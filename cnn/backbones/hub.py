"""Download weights from Hugging Face, once."""

import io
import os
from pathlib import Path
from typing import Any

from geo.cnn.cache import recall, remember
from geo.imagery.errors import GeoError
from geo.imagery.progress import Progress

FILE_NAME = "model.safetensors"


def download(name: str, progress: Progress) -> Path:
    """The model's file in the Hugging Face cache, fetched only if it is not there.

    The path is noted, which spares later runs the import of the client and keeps them on the same
    revision when another program fetches a newer one.
    """
    key = f"hub {name}"
    noted = recall(key)
    if noted and Path(noted).is_file():
        return Path(noted)
    path = Path(_fetch(name, progress)).absolute()
    remember(key, str(path))
    return path


def _fetch(name: str, progress: Progress) -> str:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub as hub

    try:
        cached = hub.try_to_load_from_cache(name, FILE_NAME)
        if isinstance(cached, str):
            return cached
        # One request without retries: with no network, the download would keep trying for long.
        # A timeout of years, which people set to mean none, overflows in the HTTP library.
        timeout = min(hub.constants.HF_HUB_ETAG_TIMEOUT, 3600)
        hub.get_hf_file_metadata(hub.hf_hub_url(name, FILE_NAME), timeout=timeout)
        bar = _bar_class(f"Downloading {name} (MB)", progress)
        return hub.hf_hub_download(name, FILE_NAME, tqdm_class=bar)
    except Exception as error:  # The client lets through those of its HTTP and transfer libraries.
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise GeoError(
            f"The weights {name} are not on this machine and could not be downloaded ({reason}). "
            f"Try again with a network, or save https://huggingface.co/{name}/resolve/main/"
            f"{FILE_NAME} in a folder and give that folder as the weights."
        ) from error


def _bar_class(stage: str, progress: Progress) -> Any:
    """A progress bar for the client that draws nothing and reports to `progress`."""
    from huggingface_hub.utils.tqdm import tqdm

    class Bar(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            options |= {"disable": False, "file": io.StringIO()}
            super().__init__(*args, **options)  # type: ignore[no-untyped-call]

        def display(self, *args: Any, **options: Any) -> None:
            if self.total:
                progress(stage, round(self.n / 1e6), round(self.total / 1e6))

    return Bar
