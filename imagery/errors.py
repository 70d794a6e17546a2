"""The errors whose message is written for the user."""


class GeoError(Exception):
    """A failure that the user can act on. The command line prints it and exits with 1."""


class UsageError(GeoError):
    """A wrong call, such as an unknown method. The command line exits with 2."""


class PhotoError(GeoError):
    """One image file cannot be used. The message gives the reason, without the path."""


class NoPositionError(GeoError):
    """A photo's name or time should give its position, and does not. The message says why."""
