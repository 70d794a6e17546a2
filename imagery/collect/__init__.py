"""Collecting openly licensed street photos from Panoramax and Mapillary."""
