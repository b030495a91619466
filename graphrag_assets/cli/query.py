def query() -> None:
    raise NotImplementedError
