"""What a run writes besides classes: heights, rasters, COPC, STAC items and the view file.

`outputs` writes the labelled cloud and all requested products together.
"""
