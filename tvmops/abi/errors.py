"""The error for what is wrong with the installation or the machine, rather than with an argument."""


class TvmopsError(RuntimeError):
    """A kernel cannot be found, loaded or launched, or a setting is invalid. The message says what to do."""

    __module__ = "tvmops"


class NoHomeError(TvmopsError):
    """The process has neither TVMOPS_HOME nor a home folder."""


def compiler_missing(packages: str) -> TvmopsError:
    return TvmopsError(
        f"this needs the extra tvmops[compiler] (missing: {packages}): "
        'run `pip install ".[compiler]"` in a checkout, or add [compiler] to the name of the wheel'
    )
