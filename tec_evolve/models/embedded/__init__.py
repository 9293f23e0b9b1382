"""A real language model inside the process: ONNX Runtime, 8-bit, no key, no server, no PyTorch."""
