"""The nets that name a place's region. Arrays in, arrays out."""
