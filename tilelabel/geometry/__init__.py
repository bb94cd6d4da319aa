"""From the points of one block to the inputs of a network. Coordinates are integer millimetres."""
