"""Files to places: decoding, positions, panoramas and the synthetic world."""
