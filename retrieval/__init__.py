"""Ranking of places: shortlists, verification and confidence."""
