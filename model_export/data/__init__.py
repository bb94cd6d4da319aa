"""Training data: corpora, class maps and labelled tiles in memory.

Random crops are drawn from them and augmented.
"""
