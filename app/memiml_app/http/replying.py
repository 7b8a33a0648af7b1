"""Queues the writing of replies, whole or as a stream."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Callable, Iterable, Sequence

from fastapi.responses import StreamingResponse

from memiml_app.http.errors import INTERNAL_FAULT, error_body
from memiml_app.service.scheduler import Scheduler
from memiml_app.service.states import Adapted
from memiml_core.dialogue.learner import Completion, DialogueLearner, queries_at_once
from memiml_core.runtime.learner import Query
from memiml_core.types.errors import TaskConflictError
from memiml_core.types.predictions import Options

_FEWEST_PLACES, _BYTES_PER_PLACE = 4, 3 * 2**20
"""A reply holds an attention cache while it is written, so it takes more of the queue than other work."""
_log = logging.getLogger("memiml")


def generator_of(task: Adapted) -> DialogueLearner:
    if not isinstance(task.learner, DialogueLearner):
        raise TaskConflictError(f"This is a {task.record.kind} task. Only a dialogue task writes replies.")
    return task.learner


def reply_load(task: Adapted, queries: int, options: Options) -> int:
    places = max(_FEWEST_PLACES, generator_of(task).cache_bytes(options) // _BYTES_PER_PLACE)
    return places * min(queries, queries_at_once(options))


class ReplyJob:
    """One query's replies. Making it queues them, so a refusal comes before any stream starts."""

    def __init__(
        self,
        scheduler: Scheduler,
        tenant: str,
        task: Adapted,
        query: Query,
        options: Options,
        notes: Sequence[str] = (),
    ) -> None:
        loop = asyncio.get_running_loop()
        self._pieces: asyncio.Queue[tuple[int, str] | None] = asyncio.Queue()

        def on_text(number: int, text: str) -> None:
            loop.call_soon_threadsafe(self._pieces.put_nowait, (number, text))

        steps = generator_of(task).complete(task.state, query, options, notes, on_text)
        self.completion = scheduler.submit(tenant, steps, reply_load(task, 1, options))
        self.completion.add_done_callback(lambda _: self._pieces.put_nowait(None))

    def stream(
        self, path: str, piece: Callable[[int, str], object], ending: Callable[[Completion], Iterable[object]]
    ) -> StreamingResponse:
        """Server-sent events: one for each piece of text, those of the ending, then `[DONE]`."""

        async def events() -> AsyncIterator[str]:
            try:
                while found := await self._pieces.get():
                    yield _event(piece(*found))
                for last in ending(self.completion.result()):
                    yield _event(last)
                yield "data: [DONE]\n\n"
            except Exception:
                _log.exception("A streamed reply failed.")
                yield _event(error_body(path, 500, INTERNAL_FAULT))
            finally:
                self.completion.cancel()  # The client may have left.

        headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
        return StreamingResponse(events(), media_type="text/event-stream", headers=headers)


def _event(data: object) -> str:
    return f"data: {json.dumps(data)}\n\n"
