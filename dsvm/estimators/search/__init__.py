"""Cross-validated search for parameters."""
