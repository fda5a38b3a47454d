"""The cascade: partitions, the merge tree, rounds and the certificate."""
