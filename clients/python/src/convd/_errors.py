"""What a call can raise."""


class ConvdError(Exception):
    """The base of this package's errors."""


class TransportError(ConvdError, ConnectionError):
    """The daemon could not be reached, or its answer was cut short or unreadable."""


class RequestError(ConvdError):
    """The daemon refused a request. `code` is stable, and `field` names what is at fault."""

    def __init__(self, status: int, code: str | None, detail: str, field: str | None = None):
        super().__init__(status, code, detail, field)
        self.status = status
        self.code = code
        self.detail = detail
        self.field = field

    def __str__(self) -> str:
        context = " ".join(str(part) for part in (self.status, self.code, self.field) if part)
        return f"{self.detail} ({context})"
