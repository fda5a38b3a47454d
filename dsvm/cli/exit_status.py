"""What the program's exit status means."""

SUCCESS = 0
FAILED = 1
BAD_INPUT = 2
NOT_OPTIMAL = 3
SIGNALLED = 128  # plus the signal's number, as in a shell
