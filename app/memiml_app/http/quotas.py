"""What one tenant may ask of one replica at a time."""

import asyncio
import time
from collections import Counter

from starlette.types import Message, Receive, Send

from memiml_app import limits
from memiml_app.errors import BusyError, StalledError, TooLargeError
from memiml_app.http.errors import BodyRefusedError
from memiml_core.types.errors import MemimlError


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


class Exchange:
    """One request's body and answer, held to the limits on their size and pace."""

    def __init__(self, quotas: Quotas, tenant: str, limit: int, receive: Receive, send: Send) -> None:
        self._quotas, self._tenant, self._limit, self._receive, self._send = quotas, tenant, limit, receive, send
        self._read = self._held = 0
        self._patience = float(limits.STALL_SECONDS)
        self._has_body = False

    def check_size(self, size: int) -> None:
        if size > self._limit:
            raise TooLargeError(f"The body is over {self._limit // 2**20} MiB. Send it in several requests.")

    async def receive(self) -> Message:
        if self._has_body:
            return await self._receive()  # Only a disconnection can come, however late.
        try:
            message = await self._next_part()
            self.check_size(self._read)
            # A small body is never refused for the large ones beside it.
            if (size := self._read - limits.SMALL_BODY_BYTES - self._held) > 0:
                self._quotas.hold(self._tenant, size)
                self._held += size
        except MemimlError as error:
            raise BodyRefusedError(error) from None
        self._has_body = not message.get("more_body")
        return message

    async def send(self, message: Message) -> None:
        """A stream whose reader has stopped is broken off, or it would hold what it streams for ever."""
        async with asyncio.timeout(limits.STALL_SECONDS if message.get("more_body") else None):
            await self._send(message)

    def close(self) -> None:
        self._quotas.release(self._tenant, self._held)

    async def _next_part(self) -> Message:
        """Waiting uses up patience and bytes earn it back, so a trickle runs out as silence does."""
        started = time.monotonic()
        try:
            async with asyncio.timeout(self._patience):
                message = await self._receive()
        except TimeoutError:
            raise StalledError("The body stopped arriving, or came too slowly. Send it again.") from None
        self._read += (size := len(message.get("body", b"")))
        earned = size / limits.SLOWEST_BYTES_PER_SECOND - (time.monotonic() - started)
        self._patience = min(limits.STALL_SECONDS, self._patience + earned)
        return message
