from fastapi import APIRouter
from pydantic import Field
from sqlalchemy import select

from trimtab.auth import service
from trimtab.auth.dependencies import Admin, Anyone
from trimtab.auth.roles import Role
from trimtab.auth.schemas import Credentials, UserView
from trimtab.auth.tables import User
from trimtab.errors import ForbiddenError
from trimtab.web import Body, Db, Name, Page, Paged

router = APIRouter(prefix="/v1", tags=["users"])


class NewUser(Body):
    name: Name = Field(examples=["rita"])
    roles: list[Role] = Field(min_length=1, examples=[["risk_officer"]])


@router.get("/me")
def who_am_i(user: Anyone) -> UserView:
    """The holder of the token."""
    return UserView.model_validate(user)


@router.get("/users")
def list_users(_: Admin, database: Db, paging: Paged) -> Page[UserView]:
    """Admins only."""
    with database.read() as session:
        return paging.of(session, select(User), User.name, UserView.model_validate, descending=False)


@router.post("/users", status_code=201)
def add_user(request: NewUser, admin: Admin, database: Db) -> Credentials:
    """Admins only. Further admins are added with `trimtab user add`."""
    if Role.ADMIN in request.roles:
        raise ForbiddenError("an admin is added by the operator, with trimtab user add")
    with database.write() as session:
        return service.add_user(session, actor=admin.name, name=request.name, roles=request.roles)


@router.post("/users/{name}/disable")
def disable_user(name: str, admin: Admin, database: Db) -> UserView:
    """Admins only. The user's token, password and sessions stop working at once."""
    with database.write() as session:
        return UserView.model_validate(service.disable_user(session, actor=admin.name, name=name))
