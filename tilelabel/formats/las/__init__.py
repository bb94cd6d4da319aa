"""LAS, LAZ and COPC input, and all that is written from it.

Points are read in chunks, and whatever labelling does not change is copied as bytes.
"""
