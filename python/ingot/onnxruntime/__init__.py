"""`python -m ingot.onnxruntime script.py` runs a script's ONNX Runtime sessions on Ingot."""
