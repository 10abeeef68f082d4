"""Each kind of file as tables of cells."""
