"""Gives each test its markers from the fixtures and helpers that it uses, so that a new test cannot forget them.

pyproject.toml says what each marker means. A test that is slow only through its own work is marked by hand.
"""

import inspect

MARKER_FOR_NAME = {
    "backends": "server",
    "running": "server",
    "serving": "server",
    "chromium": "browser",
    "train": "training",
    "export_bundle": "training",
    "trained_model": "training",
    "test_data": "slow",
    "county": "slow",
    "run_cli": "slow",
    "run_pdal": "slow",
    "subprocess": "slow",
}


def add_markers(item):
    names = names_used(item.module, [item.originalname, *item.fixturenames])
    for marker in {MARKER_FOR_NAME[name] for name in names if name in MARKER_FOR_NAME}:
        item.add_marker(marker)


def names_used(module, first_names):
    """These names, and all that they lead to through the functions and fixtures that the test file defines."""
    found = set()
    pending = set(first_names)
    while pending:
        name = pending.pop()
        found.add(name)
        definition = inspect.unwrap(getattr(module, name, None))
        if inspect.isfunction(definition) and definition.__module__ == module.__name__:
            pending |= names_in(definition.__code__) - found
    return found


def names_in(code):
    """The globals and attributes that a function's code refers to, with those of its inner functions."""
    names = set(code.co_names)
    for inner in filter(inspect.iscode, code.co_consts):
        names |= names_in(inner)
    return names
