"""Point clouds that are in memory: numpy arrays, and laspy's objects.

They are read through the same interface as files, and `opening` picks the class for what a caller gives.
"""
