"""The HTTP client for a tilelabel service.

It checks inputs before sending them, and resumes broken transfers.
"""

from tilelabel.client.client import Client

__all__ = ["Client"]
