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
    from geo.api.searching import show_search as show_search
    from geo.api.showing import show_bench as show_bench
    from geo.api.showing import show_county as show_county
    from geo.api.showing import show_hog as show_hog
    from geo.api.showing import show_hsv as show_hsv
    from geo.api.showing import show_place as show_place
    from geo.api.showing import show_places as show_places
    from geo.api.showing import show_surf as show_surf
    from geo.api.showing_nets import show_activations as show_activations
    from geo.api.showing_nets import show_net as show_net
    from geo.api.showing_nets import show_training as show_training
    from geo.api.showing_signs import show_augmentation as show_augmentation
    from geo.api.showing_signs import show_predictions as show_predictions
    from geo.api.showing_signs import show_preprocessing as show_preprocessing
    from geo.api.showing_signs import show_signs as show_signs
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
    "show_activations": "showing_nets",
    "show_augmentation": "showing_signs",
    "show_bench": "showing",
    "show_county": "showing",
    "show_hog": "showing",
    "show_hsv": "showing",
    "show_net": "showing_nets",
    "show_place": "showing",
    "show_places": "showing",
    "show_predictions": "showing_signs",
    "show_preprocessing": "showing_signs",
    "show_search": "searching",
    "show_signs": "showing_signs",
    "show_surf": "showing",
    "show_training": "showing_nets",
    "train_county": "county",
    "train_signs": "signs",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_MODULES)
