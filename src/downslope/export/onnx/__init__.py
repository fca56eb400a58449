"""An `Export` as an ONNX file."""
