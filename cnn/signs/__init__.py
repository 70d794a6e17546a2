"""Traffic-sign nets: their recipes, training, and prediction without TensorFlow."""
