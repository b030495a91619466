def trigger() -> None:
    raise NotImplementedError
