"""Naming the region of a place: inputs for the nets, training runs, and the neighbours' vote."""
