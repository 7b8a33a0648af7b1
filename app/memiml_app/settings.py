"""The service's settings, from its options and the environment."""

import ipaddress
import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import platformdirs
from pydantic import Field, SecretStr, field_validator, model_validator
from pydantic_core import PydanticCustomError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

KEYLESS_TENANT = "default"
_KEY = re.compile(r"(?P<tenant>[A-Za-z0-9][A-Za-z0-9._-]{0,63}):(?P<secret>[!-~]+)")


class Settings(BaseSettings):
    """Each field is also a variable: `port` is `MEMIML_PORT`. Lists are separated by commas."""

    model_config = SettingsConfigDict(env_prefix="MEMIML_", env_ignore_empty=True, frozen=True, extra="forbid")

    host: str = Field(default="127.0.0.1", min_length=1)
    port: int = Field(default=8000, ge=0, le=65535)
    data_dir: Path = Field(default_factory=lambda: platformdirs.user_data_path("memiml"))
    redis_url: SecretStr | None = None
    disposable: bool = False
    """Accepts a Redis that evicts keys or keeps no log."""
    bundle: Annotated[tuple[str, ...], NoDecode] = ()
    dialogue_model: str = "dialogue"
    """The shipped generator that is the default. Unlike a `bundle`, it loads on first use."""
    device: str = "auto"
    precision: Literal["auto", "fp32"] = "auto"
    api_keys: Annotated[dict[str, str], NoDecode] = Field(default_factory=dict, repr=False)
    """Tenants by secret."""
    predict_keys: Annotated[dict[str, str], NoDecode] = Field(default_factory=dict, repr=False)
    """The same, for keys that can only predict."""
    rate_limit: float = Field(default=5000, gt=0)
    max_tasks: int = Field(default=1_000_000, ge=1)
    log_requests: bool = False
    cache_mb: float = Field(default=512, ge=0)
    queue_size: int = Field(default=512, ge=1)

    @field_validator("port", mode="before")
    @classmethod
    def _ignore_service_link(cls, value: object) -> object:
        """Kubernetes sets MEMIML_PORT=tcp://... in every pod beside a Service named memiml."""
        return cls.model_fields["port"].default if isinstance(value, str) and value.startswith("tcp://") else value

    @field_validator("bundle", mode="before")
    @classmethod
    def _split_bundles(cls, value: object) -> object:
        return value.split(",") if isinstance(value, str) else value

    @field_validator("api_keys", "predict_keys", mode="before")
    @classmethod
    def _parse_keys(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        tenants: dict[str, str] = {}
        for number, entry in enumerate(value.split(","), start=1):
            if not (key := _KEY.fullmatch(entry.strip())):
                problem = "Entry {number} is not `tenant:secret`, with letters, digits, . _ or - in the tenant"
                raise PydanticCustomError("api_keys", problem, {"number": number})
            if tenants.setdefault(key["secret"], key["tenant"]) != key["tenant"]:
                raise PydanticCustomError("api_keys", "Two tenants have the same secret; give each its own")
        return tenants

    @model_validator(mode="after")
    def _is_private_or_keyed(self) -> "Settings":
        if self.api_keys.keys() & self.predict_keys.keys():
            raise PydanticCustomError("keys", "A secret is in both MEMIML_API_KEYS and MEMIML_PREDICT_KEYS; keep one")
        if not (self.api_keys or self.predict_keys or is_loopback(self.host)):
            raise PydanticCustomError(
                "open_host",
                "Listening on {host} would let other machines read and change every task. "
                "Set MEMIML_API_KEYS=tenant:secret, or leave the host at 127.0.0.1",
                {"host": self.host},
            )
        return self


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def core_quota(groups: Path = Path("/sys/fs/cgroup")) -> int | None:
    """The cores' worth of time that this container may use, rounded up, if it has such a limit."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # cgroups v2, then v1.
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((groups / name).read_text() for name in names).split())
            return math.ceil(quota / period) if quota > 0 else None
    return None
