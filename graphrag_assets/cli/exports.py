def explore() -> None:
    raise NotImplementedError


def export() -> None:
    raise NotImplementedError
