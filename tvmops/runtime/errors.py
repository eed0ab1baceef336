"""The error for what is wrong with the installation or the machine, rather than with an argument."""


class TvmopsError(RuntimeError):
    """A kernel cannot be found, loaded or launched, or a setting is invalid. The message says what to do."""

    __module__ = "tvmops"
