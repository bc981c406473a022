"""How a model file is refused."""


class ModelFileError(ValueError):
    """The file is not a model file, or is damaged, too large or from a newer release."""


def damaged(fault: str) -> ModelFileError:
    return ModelFileError(f"it is damaged ({fault[:200]})")


def unknown(what: str) -> ModelFileError:
    return ModelFileError(f"it is damaged, or from a newer release ({what} that this one lacks)")


def require(condition: object, fault: str) -> None:
    if not condition:
        raise damaged(fault)
