"""The four stages, a module each: inspect, tile, infer and stitch.

`run` turns them into tasks, which an executor carries out in this process or on workers.
"""
