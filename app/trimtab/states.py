"""State machines, each given as one table of allowed moves."""

from collections.abc import Collection, Mapping

from trimtab.errors import ConflictError


def require_move(moves: Mapping[str, Collection[str]], subject: str, state: str, to: str) -> None:
    if to not in moves.get(state, ()):
        raise ConflictError(f"{subject} is {state}, so it cannot become {to}")
