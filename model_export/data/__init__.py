"""Training data: labelled files become scans, then tiles, and the tiles of a run are its corpus.

`crops` draws random crops from real and simulated tiles, and augments them.
"""
