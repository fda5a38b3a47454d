"""The algorithm. The layers above enter through `door.py`."""
