"""What a cell means, in a file and in a message alike."""
