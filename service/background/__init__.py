"""What the service does between requests.

It delivers webhooks, and removes expired jobs and files.
"""
