"""Derives a JSON Schema, and conversions from and to JSON, from an annotation."""
