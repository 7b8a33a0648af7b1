"""Models as ONNX Runtime graphs, and the folder that keeps those between starts."""
