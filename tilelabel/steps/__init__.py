"""The four steps of a run. Each is plain data, and leaves its files on a shelf, so any machine can do any of them."""
