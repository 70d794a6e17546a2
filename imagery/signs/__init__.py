"""Labelled traffic signs: GTSRB in all its layouts, or any folder with a subfolder per class."""
