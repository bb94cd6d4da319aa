"""The four stages, a module each: inspect, tile, infer and stitch. Start at `run`, which shows them in order.

The scheduler turns them into tasks, and an executor carries those out in this process or on workers.
"""
