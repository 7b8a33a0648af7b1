"""The errors that callers can act on. A message names the cause and the cure."""


class MemimlError(Exception):
    """Base of every error that MemIML raises on purpose."""


class InvalidInputError(MemimlError):
    """Examples, queries or options that break the contract."""


class TaskConflictError(MemimlError):
    """A valid request that the task cannot serve: the wrong kind, or too little to predict from."""


class BundleError(MemimlError):
    """A bundle folder that is missing, corrupt or of an unknown format."""


class BackboneError(MemimlError):
    """A pretrained backbone that could not be downloaded or opened."""
