"""Sizes past which a request is refused. Those of one example are in `memiml_core.types.examples`."""

BODY_BYTES = 64 * 2**20
BODY_BYTES_AT_ONCE = 5 * BODY_BYTES
SMALL_BODY_BYTES = 64 * 2**10
"""This much of each body does not count towards `BODY_BYTES_AT_ONCE`."""
STALL_SECONDS = 20
SLOWEST_BYTES_PER_SECOND = 8 * 2**10
ANSWER_BYTES = 64 * 2**20
JSON_MARKS = 3_000_000
"""Commas and opening brackets. Each can start a value, which takes far more memory parsed than written."""
UPLOAD_BYTES = 16 * 2**20
EXAMPLES_PER_REQUEST = 10_000
EXAMPLES_PER_TASK = 50_000
BYTES_PER_TASK = 256 * 2**20
IMPORT_BYTES = BYTES_PER_TASK + 2**20
TEXTS_PER_REQUEST = 10_000
REPLIES_PER_REQUEST = 256
PAGE_SIZE = 1_000
SEARCH_LENGTH = 1_000
SUGGESTIONS = 1_000
TTL_SECONDS = 100 * 365 * 86_400
