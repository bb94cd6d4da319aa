"""LAS, LAZ and COPC files.

Points are read in chunks, and whatever labelling does not change is copied as bytes.
"""
