"""Keras nets: pretrained backbones, training and prediction."""
