"""The model behind a name. A server can put a new one there at any time, and a run must not mix the two."""

from collections.abc import Iterable

from llm_etre.backends.protocol import Reply
from llm_etre.errors import RunStopped


class ServedModel:
    """The name under which a backend's first reply came. A reply with no name goes with any."""

    def __init__(self, allow_mixed: bool) -> None:
        self._allow_mixed, self._name = allow_mixed, ""

    def conflict(self, reply: Reply) -> str:
        """Why the reply cannot join the earlier ones, or "" if it can."""
        self._name = self._name or reply.served_model
        if self._allow_mixed or reply.served_model in ("", self._name):
            return ""
        return _problem([self._name, reply.served_model])


def refuse_mixed(names: Iterable[str]) -> None:
    """For replies that no one backend has seen, such as those of several workers."""
    if len(known := list(dict.fromkeys(filter(None, names)))) > 1:
        raise RunStopped(_problem(known))


def _problem(names: list[str]) -> str:
    return (
        f"the replies come from different models, {' and '.join(names)}; accept that with "
        "--allow-mixed-models (allow_mixed_models = true in an experiment's model), or delete the older "
        "model's replies with `llm-etre store clear --served NAME`, and run it again"
    )
