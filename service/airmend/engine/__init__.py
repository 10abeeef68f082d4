"""The life of a station-hour, with no I/O: column batches and the time go in, column batches come out."""
