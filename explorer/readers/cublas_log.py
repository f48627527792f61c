from explorer.readers.source import Source


def recognises(source: Source) -> bool:
    return False
