"""Makes a retried request count once, when it carries an Idempotency-Key."""

from collections.abc import Callable
from hashlib import sha256
from typing import Annotated, TypeVar

from fastapi import Depends, Header, Request
from pydantic import BaseModel
from pydantic_core import to_json
from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, Session, mapped_column

from trimtab.auth.dependencies import Anyone
from trimtab.columns import Base
from trimtab.db import take_turn
from trimtab.web import Db, Name
from trimtab_models.errors import InputError

Answer = TypeVar("Answer", bound=BaseModel)


class Receipt(Base):
    __tablename__ = "receipts"

    user_name: Mapped[str] = mapped_column(ForeignKey("users.name"), primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    request_digest: Mapped[str]
    answer: Mapped[str]


class Idempotent:
    def __init__(
        self,
        request: Request,
        user: Anyone,
        database: Db,
        idempotency_key: Annotated[Name | None, Header(description="A retry with the same key counts once.")] = None,
    ) -> None:
        self.path, self.user_name, self.database, self.key = request.url.path, user.name, database, idempotency_key

    def __call__(self, request: object, shape: type[Answer], change: Callable[[Session], Answer]) -> Answer:
        """Make the change and keep its answer in one transaction, or give the answer that was kept."""
        with self.database.write() as session:
            if self.key is None:
                return change(session)
            take_turn(session, f"receipt {self.user_name} {self.key}")
            digest = sha256(to_json([self.path, request])).hexdigest()
            if receipt := session.get(Receipt, (self.user_name, self.key)):
                if receipt.request_digest != digest:
                    raise InputError("this Idempotency-Key was already used for a different request")
                return shape.model_validate_json(receipt.answer)
            answer = change(session)
            session.add(
                Receipt(user_name=self.user_name, key=self.key, request_digest=digest, answer=answer.model_dump_json())
            )
            return answer


Once = Annotated[Idempotent, Depends()]
