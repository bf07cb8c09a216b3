"""Packs, and the ONNX models in them."""
