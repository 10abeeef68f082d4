"""Between torch modules and the models that the service loads."""

import io
import json
import warnings
from pathlib import Path

import onnx
import torch

from airmend_models.runtime import manifest_of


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
            output_names=[name],
            dynamic_axes={port: {0: "batch"} for port in [*inputs, name]},
            opset_version=17,
            dynamo=False,
            do_constant_folding=False,  # the weights keep their names, for `restore`
        )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.onnx").write_bytes(weights.getvalue())
    (folder / f"{name}.json").write_text(json.dumps(manifest_of(weights.getvalue(), inputs_version), indent=2) + "\n")


def restore(module: torch.nn.Module, folder: Path, name: str) -> None:
    """Loads the weights of NAME.onnx into the module that it was exported from."""
    stored = onnx.load(folder / f"{name}.onnx").graph.initializer
    module.load_state_dict({weights.name: torch.tensor(onnx.numpy_helper.to_array(weights)) for weights in stored})
