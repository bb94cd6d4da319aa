"""Errors whose message is meant for the user."""


class TilelabelError(Exception):
    """A problem that the user can act on. The message is one line, and names the cause."""


class BadFileError(TilelabelError):
    """A file is missing, damaged, or not what it should be."""


class BadOptionError(TilelabelError):
    """An option has a value that cannot be used."""


class ModelError(TilelabelError):
    """A model is unknown, or its bundle is damaged."""


class DeviceError(TilelabelError):
    """The device that was asked for does not work."""


class OutputError(TilelabelError):
    """The result cannot be written."""


class CrashError(TilelabelError):
    """Native code crashed, or memory ran out."""
