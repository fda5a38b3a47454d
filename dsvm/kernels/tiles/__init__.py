"""The back end of hand-written vectors: tiles of kernel values that never leave the first-level cache."""
