"""The engine run over files, and the files that it writes."""
