"""Networks as ONNX files. The modules here need the `onnx` extra."""
