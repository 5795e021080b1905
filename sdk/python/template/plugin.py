from toolcell import InvalidInput, tool


@tool(read_only=True, examples=[{"text": "to be or not to be", "word": "be"}])
def count(text: str, word: str | None = None) -> int:
    """Counts how often a word occurs in a text. Use it when the exact number matters.

    Args:
        text: The text to search.
        word: The word to count. Leave it out to count all words.
    """
    words = text.split()
    if word is None:
        return len(words)
    if " " in word:
        raise InvalidInput("Give one word per call.")
    return words.count(word)
