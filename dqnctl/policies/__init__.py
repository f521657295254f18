"""Choose actions from values."""
