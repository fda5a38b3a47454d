"""The fitted expansion, prediction, the model file and LIBSVM files."""
