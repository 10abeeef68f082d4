"""Trains the shipped LSTM of the `paper` profile on the real networks' training periods, in about two CPU minutes.

python benchmarks/train_paper_lstm.py ../shared/data/networks models/airmend_models/shipped
"""

import argparse
from pathlib import Path

import torch
from networks import training_networks

from airmend_models.lstm import INPUTS_VERSION
from airmend_training import paper_lstm
from airmend_training.export import export

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", type=Path)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    torch.set_num_threads(1)
    module = paper_lstm.train(list(training_networks(args.networks).values()))
    export(module, paper_lstm.example_inputs(), args.folder, "lstm", INPUTS_VERSION)
