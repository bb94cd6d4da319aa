"""Networks, training, scene simulation and export to a bundle: the only package that imports torch."""
