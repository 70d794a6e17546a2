"""Measurements. Returns results and draws nothing."""
