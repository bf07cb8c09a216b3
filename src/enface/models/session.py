"""The one place where ONNX models are opened."""

from typing import Literal, get_args

import onnxruntime

from enface.errors import ConfigError, PackError, explain

Device = Literal["cpu", "cuda"]
_PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
# These compare every weight with every other, and find nothing to save in our graphs.
_SLOW_TO_OPEN = {"CommonSubexpressionElimination", "ConstantSharing"}


def _check_device(device: Device) -> None:
    if device not in _PROVIDERS:
        raise ConfigError(f"device is one of {', '.join(get_args(Device))}, not {device}")
    if _PROVIDERS[device] not in onnxruntime.get_available_providers():
        raise ConfigError(
            "device: this ONNX Runtime has no CUDA. Run: pip uninstall onnxruntime && pip install onnxruntime-gpu"
        )


def open_session(graph: bytes, name: str, device: Device = "cpu") -> onnxruntime.InferenceSession:
    """A single-threaded session: callers get more from one photo per core than from splitting a layer."""
    _check_device(device)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    onnxruntime.disable_telemetry_events()
    try:
        # Left to itself, the runtime retries on the CPU when a GPU fails, at the start or later.
        session = onnxruntime.InferenceSession(
            graph, options, [_PROVIDERS[device]], disabled_optimizers=_SLOW_TO_OPEN, enable_fallback=0
        )
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        problem = "not a usable ONNX model" if device == "cpu" else "cannot be opened on the GPU"
        raise PackError(f"{name}: {problem}: {explain(error)}") from error
    if _PROVIDERS[device] not in session.get_providers():
        raise ConfigError("device: ONNX Runtime could not start CUDA; check the driver, CUDA and cuDNN")
    return session
