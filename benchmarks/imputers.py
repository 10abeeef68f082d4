"""airmend beside three of PyPOTS's models, each trained on the network, on the same masks. Needs `pip install pypots`.

The peers see both sides of a gap, so they are compared with airmend's settled fills.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from networks import NETWORKS
from numpy.lib.stride_tricks import sliding_window_view
from pypots.imputation import BRITS, SAITS, ImputeFormer
from scoring import figures, scorer

from airmend_models.scoring import mae

WINDOW_HOURS = 48
TRAINING_STRIDE, FILLING_STRIDE = 12, 6
VALIDATION_SHARE = 0.1
PEERS = {
    "BRITS": (BRITS, {"rnn_hidden_size": 128}),
    "SAITS": (SAITS, {"n_layers": 2, "d_model": 128, "n_heads": 4, "d_k": 32, "d_v": 32, "d_ffn": 128}),
    "ImputeFormer": (
        ImputeFormer,
        {"n_layers": 2, "d_input_embed": 16, "d_learnable_embed": 16, "d_proj": 8, "d_ffn": 64, "n_temporal_heads": 2},
    ),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", default=["beijing-uci", "delhi", "london-kdd2018"])
parser.add_argument("--networks", type=Path, default=NETWORKS)
parser.add_argument("--methods", nargs="+", default=[*PEERS, "airmend"], choices=[*PEERS, "airmend"])
parser.add_argument("--epochs", type=int, default=60, help="at most; it stops after 8 without a gain on validation")
parser.add_argument("--seeds", type=int, default=3)
args = parser.parse_args()
score = scorer(args.networks)
torch.set_num_threads(1)


def windows(table, stride):
    """An (hours, stations) table as (windows, hours, stations), and the hour at which each starts."""
    starts = np.unique([*range(0, len(table) - WINDOW_HOURS, stride), len(table) - WINDOW_HOURS])
    return sliding_window_view(table, WINDOW_HOURS, axis=0)[starts].transpose(0, 2, 1).astype(np.float32), starts


def train(name, past):
    split = round(len(past) * (1 - VALIDATION_SHARE))
    held_back = past[split:]
    given = np.where(score.outages(np.isfinite(held_back), 0), np.nan, held_back)
    validation = {"X": windows(given, WINDOW_HOURS)[0], "X_ori": windows(held_back, WINDOW_HOURS)[0]}
    torch.manual_seed(0)
    kind, sizes = PEERS[name]
    model = kind(WINDOW_HOURS, past.shape[1], **sizes, epochs=args.epochs, patience=8, verbose=False)
    model.fit({"X": windows(past[:split], TRAINING_STRIDE)[0]}, validation)
    return model


def impute(model, given):
    """The mean over overlapping windows."""
    cut, starts = windows(given, FILLING_STRIDE)
    total, count = np.zeros((2, *given.shape))
    for start, filled in zip(starts, model.impute({"X": cut}), strict=True):
        total[start : start + WINDOW_HOURS] += filled
        count[start : start + WINDOW_HOURS] += 1
    return total / count


def peer(name, folder):
    """Its error, and the CPU seconds to train once and to fill what airmend is given."""
    cases = [score.load(folder, seed) for seed in range(args.seeds)]
    whole = pd.read_parquet(folder / "readings.parquet").pivot(index="time", columns="station", values="pm25")
    whole = whole.asfreq("h")[cases[0].truth.columns].astype(float)
    past = whole.iloc[: score.first_test_hour(folder.name, whole.index)].to_numpy()
    mean, spread = np.nanmean(past), np.nanstd(past)
    began = time.process_time()
    model = train(name, (past - mean) / spread)
    trained = time.process_time()
    fills = [impute(model, (case.given.to_numpy() - mean) / spread) * spread + mean for case in cases]
    errors = [mae((fill - case.truth.to_numpy())[case.scored]) for fill, case in zip(fills, cases, strict=True)]
    return np.mean(errors), trained - began, (time.process_time() - trained) / args.seeds


def ours(folder):
    """The whole command is timed: its start, the files, the checks, and live fills as well as settled ones."""
    began = os.times()
    errors = [figures(args.networks, folder.name, seed)["settled"] for seed in range(args.seeds)]
    ended = os.times()
    spent = ended.children_user + ended.children_system - began.children_user - began.children_system
    return np.mean(errors), 0, spent / args.seeds


print(f"{'':32}{'error':>8}{'train s':>9}{'fill s':>8}")
for network in args.names:
    for method in args.methods:
        folder = args.networks / network
        error, training_s, filling_s = ours(folder) if method == "airmend" else peer(method, folder)
        print(f"{network:18}{method:14}{error:8.2f}{training_s:9.0f}{filling_s:8.1f}", flush=True)
