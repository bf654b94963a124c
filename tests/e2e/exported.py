"""Exports models to ONNX, and opens them in ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime

from program import lockstep


def export(model, path, *options):
    lockstep("convert", model, path, *options).expect(0)
    onnx.checker.check_model(str(path), full_check=True)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(str(path), settings)


def assert_agree(got, want):
    np.testing.assert_allclose(got, want, 0, 1e-5 * np.abs(want).max())
