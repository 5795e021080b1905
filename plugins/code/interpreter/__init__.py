"""Runs one program. Each call starts from a snapshot of memory, so nothing here is ever reset."""
