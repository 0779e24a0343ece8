"""A form as it is shown: its inputs, what is typed in them, and what must be mended."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from trimtab.dashboard.inputs import Files, Input, Secret, Tick
from trimtab.errors import ServiceError
from trimtab.problems import Problem, problem_of
from trimtab_models.errors import InputError, describe_invalid

Shape = TypeVar("Shape", bound=BaseModel)


@dataclass
class Form:
    id: str
    """Tells it from the others on its page."""
    inputs: Sequence[Input]
    typed: dict[str, Sequence[str]] = field(default_factory=dict)
    options: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For the choices that depend on what is stored."""
    mistakes: dict[str, str] = field(default_factory=dict)
    """By the input's name."""
    problem: Problem | None = None
    shown: bool = False

    def fill(self, values: Mapping[str, Any]) -> None:
        """From values that are nested as a request's are. An input that they lack is left as it is."""
        for each in self.inputs:
            *outer, last = each.name.split(".")
            if last in (found := reduce(lambda part, name: part.get(name) or {}, outer, values)):
                self.typed |= each.write(found[last])

    def values(self) -> dict[str, Any]:
        """Without the inputs that were left empty."""
        values: dict[str, Any] = {}
        for each in self.inputs:
            *outer, last = each.name.split(".")
            try:
                if not isinstance(each, Files) and (value := each.read(self.typed)) is not None:
                    reduce(lambda part, name: part.setdefault(name, {}), outer, values)[last] = value
            except InputError as mistake:
                self.mistakes[each.name] = str(mistake)
        if self.mistakes:
            raise self.refusal()
        return values

    def body(self, shape: type[Shape], **more: Any) -> Shape:
        """The request that it spells. Inputs that the request has no field for are the caller's to use."""
        values = {name: value for name, value in self.values().items() if name in shape.model_fields} | more
        try:
            return shape.model_validate(values)
        except ValidationError as invalid:
            unplaced = []
            for error in invalid.errors():
                place = error["loc"]
                owners = (x for x in self.inputs if (*x.name.split("."),) == place[: x.name.count(".") + 1])
                if owner := next(owners, None):
                    within = place[owner.name.count(".") + 1 :]
                    self.mistakes.setdefault(owner.name, owner.explain(error, within, owner.read(self.typed)))
                else:
                    unplaced.append(error)
            raise InputError(describe_invalid(unplaced)) if unplaced else self.refusal() from None

    @contextmanager
    def keeping_refusals(self) -> Iterator[None]:
        """End the block at a refusal, which the form then shows."""
        try:
            yield
        except (InputError, ValidationError, ServiceError) as error:
            self.problem = problem_of(error)

    def offers(self, each: Input) -> bool:
        if isinstance(each, Tick) and each.when_asked:
            return each.name in self.typed or bool(self.problem and each.name in self.problem.detail)
        return True

    def text(self, each: Input) -> str:
        return "" if isinstance(each, Secret) else each.text(self.typed)

    def holds(self, inputs: Sequence[Input]) -> bool:
        """Whether these have a mistake, or are named by a refusal: they must not stay folded away."""
        named = self.problem.detail if self.problem else ""
        return any(each.name in self.mistakes or each.name.split(".")[-1] in named for each in inputs)

    def refusal(self, **mistakes: str) -> InputError:
        self.mistakes |= mistakes
        labels = [each.label for each in self.inputs if each.name in self.mistakes]
        return InputError(f"nothing was done. Mend {' and '.join(f'“{label}”' for label in labels)}")
