"""Copies records and daily means from their topics into a database."""
