"""A portfolio's limits, and their versions."""

from itertools import pairwise

from sqlalchemy import select

from trimtab.dashboard import mandates
from trimtab.dashboard.files import files, upload
from trimtab.dashboard.inputs import REASON, Hidden
from trimtab.dashboard.pages.portfolio import heading
from trimtab.dashboard.screens import OFFICER, Context, Done, Post, Visit, screen
from trimtab.portfolios import routes
from trimtab.portfolios.schemas import MandateChange
from trimtab.portfolios.tables import MandateVersion

SHOWN = 20


@screen("/portfolios/{id}/mandate", "mandate.html")
def mandate(visit: Visit) -> Context:
    context = heading(visit)
    latest = select(MandateVersion).filter_by(portfolio_id=visit.id).order_by(MandateVersion.version.desc())
    versions = visit.session.scalars(latest.limit(SHOWN + 1)).all()
    now = versions[0]
    return context | {
        "limits": mandates.limits_of(now.mandate),
        "terms": mandates.in_words(mandates.TERMS, context["portfolio"].terms),
        "values": mandates.values_of(now.mandate) | {"version": now.version},
        "versions": versions[:SHOWN],
        "changes": {new.version: mandates.differences(old.mandate, new.mandate) for new, old in pairwise(versions)},
    }


@mandate.action(OFFICER, Hidden("version", "Version", required=True), *mandates.MANDATE, REASON)
def change(post: Post) -> Done:
    request = post.form.body(MandateChange, mandate=mandates.mandate_in(post.form))
    changed = routes.change_mandate(post.id, request, post.user, post.database)
    return Done(f"The mandate is changed, as version {changed.mandate_version}.")


@mandate.action(OFFICER, *files("A table of symbols and their labels"), REASON)
def group(post: Post) -> Done:
    changed = routes.change_groups(post.id, post.form.values()["reason"], post.user, upload(post), post.database)
    return Done(" ".join(["The groups are saved.", *changed.notes]))
