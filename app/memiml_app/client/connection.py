"""The client's requests, with their retries and errors."""

import json
import random
import re
import time
from typing import Self, TypeVar

import httpx
from pydantic import BaseModel
from pydantic_core import to_jsonable_python
from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt

from memiml_app.settings import is_loopback
from memiml_core.types.errors import InvalidInputError, MemimlError

M = TypeVar("M", bound=BaseModel)

DEFAULT_URL = "http://127.0.0.1:8000"
_PASSING = (408, 429, 502, 503, 504)
_LONGEST_PAUSE = 60


class ServiceError(MemimlError):
    """A refusal, with its HTTP `status`. That is None if no answer came."""

    def __init__(self, detail: str, status: int | None = None) -> None:
        super().__init__(detail)
        self.status = status
        self.retry_after: float | None = None
        """The seconds to wait before trying again, or None if that would not help."""


class Connection:
    def __init__(
        self, url: str = DEFAULT_URL, api_key: str | None = None, timeout: float = 300, retries: int = 5
    ) -> None:
        try:
            address = httpx.URL(url if "://" in url else f"http://{url}")
        except httpx.InvalidURL as error:
            raise InvalidInputError(f"The service's address must look like {DEFAULT_URL}: {error}.") from None
        if api_key and not re.fullmatch(r"[!-~]+", api_key := api_key.strip()):
            raise InvalidInputError("The API key has a space or a character that is not ASCII.")
        self._retries = retries
        try:
            self._http = httpx.Client(
                base_url=address,
                headers={"Authorization": f"Bearer {api_key}"} if api_key else None,
                timeout=httpx.Timeout(timeout, connect=min(timeout, 10)),
                trust_env=not is_loopback(address.host),  # Text for this machine must not go to a proxy.
            )
        except (ValueError, httpx.InvalidURL):
            raise InvalidInputError(
                "ALL_PROXY, HTTP_PROXY and HTTPS_PROXY must start with http://, https://, socks5:// or socks5h://."
            ) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def _call(self, model: type[M], method: str, path: str, body: object = None) -> M:
        content = self._send(method, path, body).content
        try:
            return model.model_validate_json(content, extra="ignore")  # A newer service may add fields.
        except ValueError:
            raise ServiceError(f"{self._address} does not answer as a MemIML service does.") from None

    def _send(
        self, method: str, path: str, body: object = None, stream: bool = False, removes: bool = False
    ) -> httpx.Response:
        """If a call `removes` something and an answer to it was lost, then a later 404 means that it worked."""
        is_lines = isinstance(body, bytes)
        content = body if body is None or isinstance(body, bytes) else json.dumps(body, default=to_jsonable_python)
        headers = {"Content-Type": "application/jsonl" if is_lines else "application/json"}
        request = self._http.build_request(method, path, content=content, headers=headers)
        may_be_applied = False

        def attempt() -> httpx.Response:
            nonlocal may_be_applied
            try:
                response = self._http.send(request, stream=stream)
                if response.is_success or (removes and may_be_applied and response.status_code == 404):
                    return response
                may_be_applied |= response.status_code >= 500
                raise _refusal(response)
            except httpx.TransportError as cause:
                problem = f"No answer from {self._address} ({type(cause).__name__})."
                if isinstance(cause, httpx.ReadTimeout | httpx.UnsupportedProtocol):
                    raise ServiceError(problem) from cause
                may_be_applied |= not isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout)
                error = ServiceError(f"{problem} Is `memiml serve` running there?")
                error.retry_after = 0
                raise error from cause

        return Retrying(
            retry=retry_if_exception(lambda error: getattr(error, "retry_after", None) is not None),
            stop=stop_after_attempt(self._retries + 1),
            wait=_pause,
            sleep=time.sleep,
            reraise=True,
        )(attempt)

    @property
    def _address(self) -> httpx.URL:
        return self._http.base_url.copy_with(username=None, password=None)


def _refusal(response: httpx.Response) -> ServiceError:
    try:
        detail = str(json.loads(response.read())["detail"])
    except (ValueError, KeyError, TypeError):
        detail = f"The service answered {response.status_code} {response.reason_phrase}."
    error = ServiceError(detail, response.status_code)
    asked = int(seconds) if (seconds := response.headers.get("Retry-After", "")).isdecimal() else 0
    if response.status_code in _PASSING and asked <= _LONGEST_PAUSE:
        error.retry_after = asked
    return error


def _pause(state: RetryCallState) -> float:
    """Doubles with each attempt, is at least what the service asked for, and differs a little between callers."""
    asked: float = getattr(state.outcome and state.outcome.exception(), "retry_after", 0)
    return max(asked, min(0.05 * 2.0**state.attempt_number, _LONGEST_PAUSE)) * random.uniform(1, 1.25)
