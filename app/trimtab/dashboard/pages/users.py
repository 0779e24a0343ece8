"""An admin's pages of people and service accounts."""

from trimtab.auth import routes
from trimtab.auth.roles import GUARDED, Role
from trimtab.auth.schemas import NewUser, RoleChange
from trimtab.auth.tables import User
from trimtab.dashboard.inputs import SEEN, Choices, Input, Tick
from trimtab.dashboard.pages.account import TOKEN, revoke
from trimtab.dashboard.screens import ADMIN, Context, Done, Post, Visit, screen
from trimtab.db import fetch
from trimtab.web import Paging

GIVEN = {role.value: role.capitalize() for role in Role if role not in GUARDED}
HOLDER = Input("holder", "Holder", "For a service: who will keep its token. By default, you.")


@screen("/users", "users.html", roles=ADMIN)
def users(visit: Visit) -> Context:
    return {"page": routes.list_users(visit.user, visit.database, visit.paging)}


@users.action(
    ADMIN,
    Input("name", "Name", required=True),
    Choices("roles", "Roles", options=GIVEN, required=True),
    Tick("service", "A program's account", "It has no password, and never approves."),
    HOLDER,
)
def add(post: Post) -> Context:
    return {"credentials": routes.add_user(post.form.body(NewUser), post.user, post.database)}


@screen("/users/{id}", "user.html", roles=ADMIN)
def user(visit: Visit) -> Context:
    name = Input("id", "Name").parse(visit.id)
    tokens = routes.list_tokens(visit.user, visit.database, Paging(limit=1000), name).items
    found = fetch(visit.session, User, name)
    own = {role.value: role.replace("_", " ").capitalize() for role in found.own_roles}
    return {
        "shown": found,
        "seen": _roles_seen(found),
        "tokens": tokens,
        "roles": GIVEN | own,
        "guarded": bool(GUARDED & set(found.roles)),
    }


def _roles_seen(found: User) -> str:
    return ", ".join(found.own_roles).replace("_", " ")


@user.action(ADMIN, SEEN, Choices("roles", "Roles", required=True))
def set_roles(post: Post) -> Done:
    with post.database.read() as session:
        post.require_seen(_roles_seen(fetch(session, User, Input("id", "Name").parse(post.id))))
    routes.set_roles(post.id, post.form.body(RoleChange), post.user, post.database)
    return Done("The roles are saved.")


@user.action(ADMIN)
def disable(post: Post) -> Done:
    return Done(f"{routes.disable_user(post.id, post.user, post.database).name} is shut out.")


@user.action(ADMIN)
def enable(post: Post) -> Done:
    return Done(f"{routes.enable_user(post.id, post.user, post.database).name} is let back in.")


@user.action(ADMIN)
def reset(post: Post) -> Context:
    return {"credentials": routes.reset_user(post.id, post.user, post.database)}


@user.action(ADMIN, *TOKEN, HOLDER)
def create_token(post: Post) -> Context:
    request = post.form.body(routes.TokenRequest, service=post.id)
    return {"issued": routes.create_token(request, post.user, post.database)}


user.action(ADMIN)(revoke)
