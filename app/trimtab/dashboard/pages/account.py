"""One's own tokens, password, deputy and e-mail."""

from sqlalchemy import select

from trimtab.auth import routes, sessions
from trimtab.auth.schemas import NewDeputy, PasswordChange
from trimtab.auth.tables import User
from trimtab.dashboard.inputs import REASON, Choice, Choices, Input, Secret, Whole
from trimtab.dashboard.screens import ANYONE, OFFICER, Context, Done, Post, Visit, screen
from trimtab.dashboard.visitor import secret_of
from trimtab.notifications import routes as notifications
from trimtab.notifications.schemas import EVENTS, EmailChoice
from trimtab.web import Paging, Reasoned

TOKEN = (Input("name", "What it is for", required=True), Whole("days", "Days until it expires", "By default, 90."))
KINDS: dict[str, str] = {kind: kind.capitalize() for kind in EVENTS}


@screen("/account", "account.html")
def account(visit: Visit) -> Context:
    user, database, every = visit.user, visit.database, Paging(limit=1000)
    context = {
        "tokens": [x for x in routes.list_tokens(user, database, every).items if user.name in (x.user_name, x.holder)],
        "deputies": routes.list_deputies(user, database, every, in_force=True).items,
        "email": notifications.get_email(user, database, visit.settings),
    }
    people = select(User.name).where(User.active, User.kind != "service", User.name != user.name).order_by(User.name)
    return context | {"people": {name: name for name in visit.session.scalars(people)}}


@account.action(ANYONE, *TOKEN, Secret("password", "Your password", "If you sign in with one."))
def create_token(post: Post) -> Context:
    return {"issued": routes.create_token(post.form.body(routes.TokenRequest), post.user, post.database)}


@account.action(ANYONE)
def revoke(post: Post) -> Done:
    return Done(f"The token “{routes.revoke_token(post.item, post.user, post.database).name}” is revoked.")


@account.action(
    ANYONE,
    Secret("old", "Present password", required=True),
    Secret("new", "New password", "At least 12 characters.", required=True),
)
def change_password(post: Post) -> Done:
    change = post.form.body(PasswordChange)
    sessions.change_password(post.database, user=post.user, change=change, keep=secret_of(post.request))
    return Done("Your password is changed, and your other sessions have ended.")


@account.action(
    OFFICER,
    Choice("deputy", "Deputy", required=True),
    Whole("days", "For how many days", "At most 60.", required=True),
    REASON,
)
def name_deputy(post: Post) -> Done:
    named = routes.name_deputy(post.form.body(NewDeputy), post.user, post.database)
    return Done(f"{named.deputy} is your deputy until {named.ends_at:%Y-%m-%d}.")


@account.action(ANYONE, REASON)
def end_deputy(post: Post) -> Done:
    ended = routes.end_deputy(post.item, post.form.body(Reasoned), post.user, post.database)
    return Done(f"{ended.deputy} is no longer a deputy.")


@account.action(
    ANYONE, Input("address", "Address", "Empty, for no e-mail."), Choices("events", "Tell me of", options=KINDS)
)
def set_email(post: Post) -> Done:
    choice = post.form.body(EmailChoice, address=post.form.values().get("address"))
    notifications.set_email(choice, post.user, post.database, post.settings)
    return Done("Your choice of e-mail is saved.")


@account.action(ANYONE)
def try_email(post: Post) -> Done:
    notifications.try_email(post.user, post.database)
    return Done("A test message is on its way.")
