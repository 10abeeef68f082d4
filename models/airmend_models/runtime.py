"""Loads an exported model, checks that it is whole and fits this program, and runs it."""

import hashlib
import json
from collections.abc import Sequence
from math import prod
from pathlib import Path

import numpy as np
import onnxruntime

from airmend_models.arrays import Array
from airmend_models.errors import AirmendError
from airmend_models.inputs import Names, Port, Selection, unknown_inputs

SHIPPED = Path(__file__).parent / "shipped"
# The inputs that a manifest means if it has `"inputs_version": 1` and no list.
VERSION_1_INPUTS = Path(__file__).parent / "inputs-version-1.json"
ADVICE = "upgrade airmend, or train the model again with airmend-train"
# Rows per call: few enough to stay in the CPU's cache.
BATCH_ROWS = 256
# Matrix kernels round a lone last row differently, which would make a fill depend on its batch.
ROW_MULTIPLE = 4


class ModelError(AirmendError):
    """A model folder cannot be used."""


def manifest_of(weights: bytes, selection: Selection) -> dict[str, object]:
    """What is stored as NAME.json beside NAME.onnx."""
    return {"sha256": _checksum(weights), "inputs": selection.names}


def _checksum(weights: bytes) -> str:
    return hashlib.sha256(weights).hexdigest()


def _read_manifest(path: Path) -> tuple[str, Names]:
    """The checksum of a model's weights, and the inputs that it takes."""
    try:
        manifest = json.loads(path.read_bytes())
        checksum, version = manifest["sha256"], None if "inputs" in manifest else manifest["inputs_version"]
        names = {port: list(map(str, inputs)) for port, inputs in manifest.get("inputs", {}).items()}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ModelError(f"{path} is damaged: it is not a model's manifest") from error
    if version == 1:
        names = json.loads(VERSION_1_INPUTS.read_bytes())[path.stem]
    elif version is not None:
        raise ModelError(f"{path} is for inputs of version {version}, which this airmend does not make: {ADVICE}")
    return checksum, names


def _open_session(path: Path, weights: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    try:
        return onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise ModelError(f"{path} is not a model that onnxruntime can load: {error}") from error


class Model:
    """NAME.onnx in a folder. `ports` are the inputs on offer, and the model's manifest says which it takes."""

    def __init__(self, folder: Path, name: str, ports: Sequence[Port]) -> None:
        path = folder / f"{name}.onnx"
        try:
            weights = path.read_bytes()
            checksum, names = _read_manifest(path.with_suffix(".json"))
        except OSError as error:
            raise ModelError(f"cannot read the model file {error.filename}: {error.strerror}") from error
        if checksum != _checksum(weights):
            raise ModelError(f"{path} is damaged: its checksum is not the one in its manifest")
        self._session = _open_session(path, weights)
        if self._session.get_outputs()[0].name != name:
            raise ModelError(f"{path} holds another kind of model")
        if unknown := unknown_inputs(ports, names):
            raise ModelError(f"{path} takes inputs that this airmend does not make ({', '.join(unknown)}): {ADVICE}")
        self.selection = Selection(ports, names)
        self._shapes = {port.name: port.shape[1:] for port in self._session.get_inputs()}
        if list(map(prod, self._shapes.values())) != list(map(prod, self.selection.shapes)):
            raise ModelError(f"{path} does not take the number of inputs that its manifest lists")
        self.version = f"{name}-{checksum[:8]}"

    def __call__(self, *offered: Array) -> Array:
        """The model's output for a float32 array per port, each with a row per case, and at least one row."""
        taken = self.selection.take(offered)
        starts = range(0, len(taken[0]), BATCH_ROWS)
        return np.concatenate([self._run([rows[at : at + BATCH_ROWS] for rows in taken]) for at in starts])

    def _run(self, inputs: list[Array]) -> Array:
        count = len(inputs[0])
        if spare := -count % ROW_MULTIPLE:
            inputs = [rows.take(np.arange(count + spare), axis=0, mode="clip") for rows in inputs]
        ports = zip(self._shapes.items(), inputs, strict=True)
        output: Array = self._session.run(None, {name: rows.reshape(-1, *shape) for (name, shape), rows in ports})[0]
        return output[:count]
