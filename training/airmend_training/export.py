"""Writes a torch module as a model that the service can load."""

import io
import json
import warnings
from pathlib import Path

import torch

from airmend_models.runtime import describe


def export(
    module: torch.nn.Module, example_inputs: tuple[torch.Tensor, ...], folder: Path, name: str, inputs_version: int
) -> None:
    """Writes NAME.onnx and its manifest. The first axis of every input and of the output is the batch."""
    inputs = [f"input{at}" for at in range(len(example_inputs))]
    weights = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # tracing keeps the LSTM one operator, and warns of much else
        torch.onnx.export(
            module.eval(),
            tuple(example_inputs),
            weights,  # type: ignore[arg-type]
            input_names=inputs,
            output_names=["output"],
            dynamic_axes={port: {0: "batch"} for port in [*inputs, "output"]},
            opset_version=17,
            dynamo=False,
        )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.onnx").write_bytes(weights.getvalue())
    (folder / f"{name}.json").write_text(json.dumps(describe(weights.getvalue(), inputs_version), indent=2) + "\n")
