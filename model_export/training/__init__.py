"""From a labelled corpus to a checkpoint."""
