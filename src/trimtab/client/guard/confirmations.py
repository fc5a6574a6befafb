"""The confirmation gate: a token that allows one call, once."""

import hmac
import secrets
import threading
import time

from trimtab.client.hashing import canonical

LIFETIME = 900.0  # seconds


class Confirmations:
    """Processes that share a `secret` accept each other's tokens."""

    def __init__(self, secret: str | None = None, lifetime: float = LIFETIME) -> None:
        self._secret = (secret or secrets.token_hex()).encode()
        self._lifetime = lifetime
        self._used: dict[str, float] = {}  # until each expires, oldest use first
        self._lock = threading.Lock()

    def issue(self, tool: str, args: object, conversation: str | None = None) -> str:
        serial = f"{time.time() + self._lifetime:.0f}-{secrets.token_hex(8)}"
        return f"{serial}.{self._sign(serial, tool, args, conversation)}"

    def redeem(
        self, token: object, tool: str, args: object, conversation: str | None = None
    ) -> bool:
        """True only for an unused, unexpired token that was issued for exactly this call."""
        if not (isinstance(token, str) and token.isascii()):
            return False
        serial, _, signature = token.partition(".")
        if not hmac.compare_digest(signature, self._sign(serial, tool, args, conversation)):
            return False
        now, expiry = time.time(), float(serial.partition("-")[0])
        with self._lock:
            while self._used and self._used[oldest := next(iter(self._used))] <= now:
                del self._used[oldest]
            if expiry <= now or serial in self._used:
                return False
            self._used[serial] = expiry
        return True

    def _sign(self, *call: object) -> str:
        return hmac.new(self._secret, canonical(call), "sha256").hexdigest()
