"""One quadratic program and the one solver for it."""
