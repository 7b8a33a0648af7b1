"""Reads a file's rows, whatever its format, without yet knowing which of them is the header."""
