"""What is known of the German Traffic Sign Recognition Benchmark (Stallkamp et al., 2011)."""

CLASS_NAMES = (
    "Speed limit 20 km/h",
    "Speed limit 30 km/h",
    "Speed limit 50 km/h",
    "Speed limit 60 km/h",
    "Speed limit 70 km/h",
    "Speed limit 80 km/h",
    "End of speed limit 80 km/h",
    "Speed limit 100 km/h",
    "Speed limit 120 km/h",
    "No overtaking",
    "No overtaking for trucks",
    "Priority at the next junction",
    "Priority road",
    "Yield",
    "Stop",
    "No vehicles",
    "No trucks",
    "No entry",
    "General caution",
    "Bend to the left",
    "Bend to the right",
    "Double bend",
    "Bumpy road",
    "Slippery road",
    "Road narrows on the right",
    "Road works",
    "Traffic signals",
    "Pedestrians",
    "Children",
    "Cyclists",
    "Ice or snow",
    "Wild animals",
    "End of all restrictions",
    "Turn right ahead",
    "Turn left ahead",
    "Ahead only",
    "Ahead or right",
    "Ahead or left",
    "Keep right",
    "Keep left",
    "Roundabout",
    "End of no overtaking",
    "End of no overtaking for trucks",
)

MIRRORED = {symmetric: symmetric for symmetric in (11, 12, 13, 15, 17, 18, 22, 26, 30, 35)} | {
    one: other
    for pair in ((19, 20), (33, 34), (36, 37), (38, 39))
    for one, other in (pair, pair[::-1])
}
"""The class that a sign shows in a mirror, for those whose mirror image is a class at all."""

EDITIONS = {39_209: "final edition", 26_640: "older edition of the online competition"}
"""By the number of training images."""
