"""Spreads calls over daemons that can stand in for each other."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from .._client import Client
from .._errors import RequestError, TransportError

T = TypeVar("T")

# From a daemon that is busy or draining, or from a proxy that has lost it.
_TRY_ELSEWHERE = (502, 503)


class Replicas:
    def __init__(self, clients: Sequence[Client]):
        if not clients:
            raise ValueError("at least one replica is needed")
        # Every replica is asked once before any is waited for.
        self._rounds = [client._without_retries() for client in clients], list(clients)

    def call(self, turn: int, action: Callable[[Client], T]) -> T:
        """Begins with the replica whose turn it is."""
        failure: Exception
        for clients in self._rounds:
            for step in range(len(clients)):
                try:
                    return action(clients[(turn + step) % len(clients)])
                except (TransportError, RequestError) as error:
                    if isinstance(error, RequestError) and error.status not in _TRY_ELSEWHERE:
                        raise
                    failure = error
        raise failure
