"""The error that a user can put right. This file imports nothing, so the command line may too."""


class InputError(ValueError):
    """Data or an option that rjax cannot use. Any other exception from rjax is a bug.

    Args:
        cause: What is wrong.
        **options: Options that would settle it, each with a value to pass. Any one is enough.

    Example:
        >>> import rjax
        >>> str(rjax.InputError("the column 'batch' may be data or labels", labels="batch"))
        "the column 'batch' may be data or labels: pass labels='batch'"
    """

    def __init__(self, cause: str, /, **options: object) -> None:
        super().__init__(cause)
        self.cause, self.options = cause, options

    def __str__(self) -> str:
        remedy = " or ".join(f"{name}={value!r}" for name, value in self.options.items())
        return f"{self.cause}: pass {remedy}" if remedy else self.cause
