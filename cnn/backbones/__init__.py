"""Pretrained ResNet and DINOv2 nets that turn an image into a grid of patch features."""

from geo.cnn.backbones.backbone import Backbone, load_backbone

__all__ = ["Backbone", "load_backbone"]
