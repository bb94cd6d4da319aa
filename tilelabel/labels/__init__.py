"""From votes to the class and confidence of each point.

Class rules say which input classes stay, and which codes are written.
"""
