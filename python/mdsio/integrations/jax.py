"""The ranks of a jax.distributed job, and its key-value store."""

import sys

from .._ranks import Job

_TIMEOUT_MS = 60_000


def current_job() -> Job | None:
    # jax.process_index() would start JAX's back ends, which waits for the other processes.
    state = getattr(sys.modules["jax._src.distributed"], "global_state", None)
    if state is None or state.client is None:
        return None

    def choose(key: str, value: str) -> str:
        try:
            state.client.key_value_set(key, value)
        except RuntimeError as error:
            if "ALREADY_EXISTS" not in str(error):
                raise
        return str(state.client.blocking_key_value_get(key, _TIMEOUT_MS))

    return Job(state.process_id, state.num_processes, state.client, choose)
