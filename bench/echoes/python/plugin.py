from toolcell import tool


@tool(read_only=True)
def echo(text: str) -> str:
    """Returns its text."""
    return text
