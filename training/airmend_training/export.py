"""Between torch modules and the models that the service loads."""

import io
import json
import warnings
from pathlib import Path
from typing import ClassVar, TypeVar

import onnx
import torch

from airmend_models.inputs import Names, Port, Selection
from airmend_models.runtime import Model, manifest_of


class Exportable(torch.nn.Module):
    """A module whose `forward` takes what `selection.take` returns."""

    name: ClassVar[str]  # of its files and its output
    ports: ClassVar[tuple[Port, ...]]  # the inputs on offer

    def __init__(self, names: Names | None = None) -> None:
        """`names` are the inputs to take, by default all."""
        super().__init__()
        self.selection = Selection(self.ports, names)


Module = TypeVar("Module", bound=Exportable)


def export(module: Exportable, folder: Path) -> None:
    """Writes NAME.onnx and its manifest. The first axis of every input and of the output is the batch."""
    name, inputs = module.name, list(module.selection.names)
    weights = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # tracing keeps the LSTM one operator, and warns of much else
        torch.onnx.export(
            module.eval(),
            tuple(torch.zeros(4, *shape) for shape in module.selection.shapes),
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
    manifest = manifest_of(weights.getvalue(), module.selection)
    (folder / f"{name}.json").write_text(json.dumps(manifest, indent=2) + "\n")


def restore(kind: type[Module], folder: Path) -> Module:
    """The module that a folder's model was exported from. It takes the inputs that it took then."""
    module = kind(Model(folder, kind.name, kind.ports).selection.names)
    stored = onnx.load(folder / f"{kind.name}.onnx").graph.initializer
    module.load_state_dict({weights.name: torch.tensor(onnx.numpy_helper.to_array(weights)) for weights in stored})
    return module
