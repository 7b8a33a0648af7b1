"""The service's own errors, and the status that each error gets."""

from memiml_core.types.errors import BackboneError, BundleError, InvalidInputError, MemimlError, TaskConflictError


class UnauthorisedError(MemimlError):
    """A missing or unknown key."""


class ForbiddenError(MemimlError):
    """A request beyond a predict-only key, or one that a web page may have made to the keyless service."""


class NotFoundError(MemimlError):
    """No such task, example or label."""


class StaleError(MemimlError):
    """A write whose condition does not hold: the task is not as its caller last saw it."""


class TooLargeError(MemimlError):
    """A request past a stated limit."""


class StalledError(MemimlError):
    """A body that stopped arriving."""


class BusyError(MemimlError):
    """The queue of model work is full, or a tenant is past its quota."""


class StoreError(MemimlError):
    """The store did not answer. A write may or may not have been applied; repeating it is safe."""


STATUSES: dict[type[MemimlError], int] = {
    UnauthorisedError: 401,
    ForbiddenError: 403,
    NotFoundError: 404,
    StalledError: 408,
    TaskConflictError: 409,
    StaleError: 412,
    TooLargeError: 413,
    InvalidInputError: 422,
    BusyError: 429,
    StoreError: 503,
    BackboneError: 503,
    BundleError: 503,
}


def status_of(error: MemimlError) -> int:
    return next(status for kind, status in STATUSES.items() if isinstance(error, kind))
