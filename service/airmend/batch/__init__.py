"""The engine run over history: `fill`, `backtest` and the Python API."""
