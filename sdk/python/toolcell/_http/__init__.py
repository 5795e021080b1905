"""The parts of `toolcell.http` that are the same in a component and in a test."""
