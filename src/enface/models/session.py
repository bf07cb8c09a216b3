"""The one place where ONNX models are opened."""

import onnxruntime

from enface.errors import PackError, explain


def open_session(graph: bytes, name: str) -> onnxruntime.InferenceSession:
    """A single-threaded session: callers get more from one photo per core than from splitting a layer."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    onnxruntime.disable_telemetry_events()
    try:
        return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise PackError(f"{name}: not a usable ONNX model: {explain(error)}") from error
