"""Models for other programs. What a format cannot hold is refused by name, never dropped."""

from rampsvm.io.export.libsvm import export_libsvm
from rampsvm.io.export.onnx_model import export_onnx

__all__ = ["export_libsvm", "export_onnx"]
