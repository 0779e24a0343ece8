"""Packs the whole record of a decision, to be read and checked without Trimtab."""

import io
from hashlib import sha256
from zipfile import ZIP_DEFLATED, ZipFile

from jinja2 import Environment, PackageLoader, StrictUndefined
from sqlalchemy import select
from sqlalchemy.orm import Session

from trimtab.audit import service as audit
from trimtab.audit import signing
from trimtab.audit.schemas import EventView
from trimtab.audit.tables import Event
from trimtab.db import Database, fetch
from trimtab.errors import ServiceError
from trimtab.portfolios.tables import Portfolio
from trimtab.proposals import risk, service
from trimtab.proposals.independence import lineage
from trimtab.proposals.tables import Proposal
from trimtab.registry import cards
from trimtab.registry import service as registry
from trimtab.registry.tables import Model
from trimtab.settings import Settings
from trimtab_models.errors import InputError
from trimtab_models.evidence import report

TEMPLATES = Environment(loader=PackageLoader("trimtab.history"), autoescape=True, undefined=StrictUndefined)


def pack(database: Database, settings: Settings, *, actor: str, proposal_id: str) -> bytes:
    """A part that cannot be had is named in the summary, and the rest is still packed."""
    service.get(database, proposal_id)
    files: dict[str, str] = {}
    lacking = []
    try:
        measured = risk.risk_of(database, proposal_id, settings.model_timeout_seconds)
        files["risk.json"] = measured.model_dump_json(indent=1)
    except (ServiceError, InputError) as error:
        measured, lacking = None, [f"its risk could not be worked out: {error}"]
    with database.read() as session:
        proposal = fetch(session, Proposal, proposal_id)
        view, chain = service.view(session, proposal), lineage(session, proposal)
        portfolio = fetch(session, Portfolio, proposal.portfolio_id)
        files |= {"proposal.json": proposal.content, "outcome.json": view.model_dump_json(indent=1)}
        files |= {f"amended/{each.id}.json": each.content for each in chain[1:]}
        model = fetch(session, Model, view.model_id) if view.model_id else None
        if model:
            files["model.json"] = registry.view(model).model_dump_json(indent=1)
            try:
                card = cards.card_of(session, model)
                files["card.html"] = report.page_of(card.evidence, card.curves, card, f"{model.agent} v{model.version}")
            except ServiceError as error:
                lacking.append(str(error))
        entries = _entries(session, [each.id for each in chain], model, portfolio)
        files["log.jsonl"] = "".join(f"{entry.line}\n" for entry in entries)
        if receipt := signing.receipt(session, settings, proposal_id):
            files["receipt.json"] = receipt.model_dump_json()
        try:
            files["checkpoint.json"] = signing.checkpoint(session, settings).model_dump_json()
        except ServiceError as error:
            lacking.append(str(error))
        files["summary.html"] = TEMPLATES.get_template("summary.html").render(
            p=view,
            portfolio=portfolio,
            model=model,
            risk=measured,
            lacking=lacking,
            events=list(map(EventView.of, entries)),
            style=(report.STATIC / "trimtab.css").read_text("utf-8"),
        )
    packed = io.BytesIO()
    with ZipFile(packed, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for name, text in sorted(files.items()):
            archive.writestr(name, text)
    with database.write() as session:
        digest = sha256(packed.getvalue()).hexdigest()
        audit.record(session, actor, "proposal.packed", proposal_id, digest=digest, files=sorted(files))
    return packed.getvalue()


def _entries(session: Session, proposal_ids: list[str], model: Model | None, portfolio: Portfolio) -> list[Event]:
    """All on the proposals and the model, and what set the portfolio's mandate and schedule up to then."""
    subjects = [*proposal_ids, *([model.id] if model else [])]
    own = list(session.scalars(select(Event).where(Event.subject.in_(subjects))))
    made = min(entry.seq for entry in own if entry.subject == proposal_ids[0])
    setting = Event.action.in_(("portfolio.opened", "mandate.changed", "schedule.set")) & (Event.seq < made)
    rules = select(Event).where(Event.subject == portfolio.id, setting | (Event.action == "mandate.ratified"))
    return sorted([*own, *session.scalars(rules)], key=lambda entry: entry.seq)
