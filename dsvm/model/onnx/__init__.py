"""A model as an ONNX graph of standard operators, in float64. `export` puts it together from the other modules."""
