"""Log lines that hold no user's text and no task id: JSON for a collector, plain for a terminal."""

import json
import logging
import sys
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime

REQUEST_ID: ContextVar[str | None] = ContextVar("request_id", default=None)


class Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        fields = dict(getattr(record, "fields", {}))
        if request_id := REQUEST_ID.get():
            fields["request_id"] = request_id
        # An error's message can quote its input, so only its type and place are kept. asyncio adds it to its own.
        message = record.getMessage().partition("\n")[0]
        if record.exc_info and record.exc_info[0]:
            frames = traceback.extract_tb(record.exc_info[2])
            fields |= {"error": record.exc_info[0].__name__, "stack": [f"{f.filename}:{f.lineno}" for f in frames]}
        if not self._as_json:
            return " ".join([f"{record.levelname}:".ljust(9), message, *(f"{k}={v}" for k, v in fields.items())])
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        return json.dumps({"time": time, "level": record.levelname.lower(), "message": message} | fields)


def install() -> None:
    # Imported here, so that the client commands do not wait for it.
    from huggingface_hub.utils.tqdm import disable_progress_bars

    if not sys.stderr.isatty():
        disable_progress_bars()
        if transformers := sys.modules.get("transformers"):  # It reads the hub's switch only as it is imported.
            transformers.logging.disable_progress_bar()
    handler = logging.StreamHandler()
    handler.setFormatter(Formatter(as_json=not sys.stderr.isatty()))

    def only_ours(record: logging.LogRecord) -> bool:
        """transformers adds a plain handler whenever it is imported. This runs before that one would."""
        for name in libraries:
            del logging.getLogger(name).handlers[1:]
            logging.getLogger(name).propagate = True
        return False

    libraries, first = ("transformers", "huggingface_hub"), logging.Handler()
    first.addFilter(only_ours)
    for name in libraries:
        logging.getLogger(name).handlers = [first]
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    for name in ("memiml", "uvicorn"):
        logging.getLogger(name).setLevel(logging.INFO)
