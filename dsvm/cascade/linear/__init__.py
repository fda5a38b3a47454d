"""Training in linear time, for a function with few coefficients: the linear kernel, or any kernel on a few centres."""
