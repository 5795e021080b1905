"""Declares, describes and calls the author's tools."""
