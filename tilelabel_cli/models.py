"""`tilelabel models`: list the available models."""

import json

from tilelabel_cli import display
from tilelabel_cli.options import DEFAULTS, AsJson


def models(as_json: AsJson = False) -> None:
    """List the built-in models, and those in TILELABEL_MODELS_DIR."""
    from tilelabel.inference.bundle import Bundle, bundle_folders
    from tilelabel.runtime.resources import Resources

    folders = bundle_folders(Resources.from_environment().models_dir)
    cards = [Bundle.load(folder).card for folder in folders.values()]
    if as_json:
        print(json.dumps([card.model_dump(mode="json") for card in cards], indent=2))
        return
    for card in cards:
        default = " (default)" if card.name == DEFAULTS.model else ""
        display.output.print(f"{card.name}{default}: {card.architecture}, {card.parameters:,} parameters")
        display.output.print(card.description)
        display.output.print("Classes:", ", ".join(entry.name for entry in card.classes))
