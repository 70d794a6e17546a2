"""Pixels to vectors. Arrays in, arrays out, no files."""
