"""One module for each file format, listed in `catalogue`. Each turns an open file into a stream of batches."""
