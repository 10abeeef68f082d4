"""Loads an exported model, checks that it is whole and fits this program, and runs it."""

import hashlib
import json
from pathlib import Path

import numpy as np
import onnxruntime

from airmend_models.arrays import Array

SHIPPED = Path(__file__).parent / "shipped"
# Rows per call: few enough to stay in the CPU's cache.
BATCH_ROWS = 256
# Matrix kernels round a lone last row differently, which would make a fill depend on its batch.
ROW_MULTIPLE = 4


class ModelError(ValueError):
    """A model folder cannot be used."""


def manifest_of(weights: bytes, inputs_version: int) -> dict[str, str | int]:
    """What is stored as NAME.json beside NAME.onnx."""
    return {"inputs_version": inputs_version, "sha256": hashlib.sha256(weights).hexdigest()}


class Model:
    def __init__(self, folder: Path, name: str, inputs_version: int) -> None:
        path = folder / f"{name}.onnx"
        try:
            weights = path.read_bytes()
            manifest = json.loads(path.with_suffix(".json").read_bytes())
            trained_for, checksum = manifest["inputs_version"], manifest["sha256"]
        except OSError as error:
            raise ModelError(f"cannot read the model file {error.filename}: {error.strerror}") from error
        except (ValueError, KeyError, TypeError) as error:
            raise ModelError(f"{path.with_suffix('.json')} is damaged: it is not a model's manifest") from error
        if checksum != manifest_of(weights, inputs_version)["sha256"]:
            raise ModelError(f"{path} is damaged: its checksum is not the one in its manifest")
        if trained_for != inputs_version:
            raise ModelError(
                f"{path} was trained for inputs of version {trained_for}, and this airmend makes version "
                f"{inputs_version}: train it again with airmend-train"
            )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        try:
            self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise ModelError(f"{path} is not a model that onnxruntime can load: {error}") from error
        self._inputs = [port.name for port in self._session.get_inputs()]
        if self._session.get_outputs()[0].name != name:
            raise ModelError(f"{path} holds another kind of model")
        self.version = f"{name}-{checksum[:8]}"

    def __call__(self, *inputs: Array) -> Array:
        """The model's output for float32 inputs with one row per case, and at least one row."""
        starts = range(0, len(inputs[0]), BATCH_ROWS)
        return np.concatenate([self._run([rows[at : at + BATCH_ROWS] for rows in inputs]) for at in starts])

    def _run(self, inputs: list[Array]) -> Array:
        count = len(inputs[0])
        if spare := -count % ROW_MULTIPLE:
            inputs = [rows.take(np.arange(count + spare), axis=0, mode="clip") for rows in inputs]
        output: Array = self._session.run(None, dict(zip(self._inputs, inputs, strict=True)))[0]
        return output[:count]
