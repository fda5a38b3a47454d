"""Cross-validation and search."""
