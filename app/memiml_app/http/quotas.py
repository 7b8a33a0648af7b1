"""What one tenant may ask of one replica at a time."""

import time
from collections import Counter

from memiml_app import limits
from memiml_app.errors import BusyError


class Quotas:
    """Only the event loop touches it."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._caught_up: dict[str, float] = {}
        self._held = Counter[str]()

    def admit(self, tenant: str) -> None:
        """Allows `rate` requests a second, and up to a second's worth at once."""
        now = time.monotonic()
        caught_up = max(now, self._caught_up.get(tenant, now))
        if caught_up - now >= 1:
            raise BusyError(f"More than {self._rate:g} requests a second. Try again after the seconds in Retry-After.")
        self._caught_up[tenant] = caught_up + 1 / self._rate

    def hold(self, tenant: str, size: int) -> None:
        """Counts bytes of a body, until they are released."""
        if self._held[tenant] + size > limits.BODY_BYTES_AT_ONCE:
            raise BusyError("Too many large requests at once. Try again after the seconds in Retry-After.")
        self._held[tenant] += size

    def release(self, tenant: str, size: int) -> None:
        self._held[tenant] -= size
