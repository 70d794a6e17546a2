"""The Python interface: one function per job.

    from geo import api

    api.index("photos/")
    best = api.search("panorama/").results[0].matches[0]

Each function's module is imported on first use, so that no job waits for another's libraries.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from geo.api.benching import bench as bench
    from geo.api.collecting import collect as collect
    from geo.api.county import train_county as train_county
    from geo.api.county_prediction import predict_county as predict_county
    from geo.api.demonstration import demo as demo
    from geo.api.indexing import index as index
    from geo.api.indexing import preview_index as preview_index
    from geo.api.indexing import remove as remove
    from geo.api.searching import search as search
    from geo.api.signs import download_gtsrb as download_gtsrb
    from geo.api.signs import load_sign_model as load_sign_model
    from geo.api.signs import predict_signs as predict_signs
    from geo.api.signs import train_signs as train_signs
    from geo.api.speed import bench_speed as bench_speed
    from geo.api.summary import info as info

_MODULES = {
    "bench": "benching",
    "bench_speed": "speed",
    "collect": "collecting",
    "demo": "demonstration",
    "download_gtsrb": "signs",
    "index": "indexing",
    "info": "summary",
    "load_sign_model": "signs",
    "predict_county": "county_prediction",
    "predict_signs": "signs",
    "preview_index": "indexing",
    "remove": "indexing",
    "search": "searching",
    "train_county": "county",
    "train_signs": "signs",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_MODULES)
