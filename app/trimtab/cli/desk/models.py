import sys
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from trimtab.cli.desk.calling import (
    OnePortfolio,
    Portfolio,
    Reason,
    chosen_portfolio,
    connected,
    pairs,
    portfolio_id,
    portfolio_names,
)
from trimtab.cli.desk.showing import columns, facts, inert, show
from trimtab.cli.output import AsJson, progress_bar

if TYPE_CHECKING:
    from trimtab.client import Client
    from trimtab.jobs.schemas import JobView
    from trimtab.registry.schemas import ModelView

app = typer.Typer(help="Train models on the service, and decide on them.", no_args_is_help=True)
jobs = typer.Typer(help="Follow and cancel the service's jobs.", no_args_is_help=True)

Model = Annotated[str, Argument(help="Its id.")]
Job = Annotated[str, Argument(help="Its id.")]


@app.command()
def train(
    portfolio: Portfolio,
    agent: Annotated[str, Option(help="`trimtab agents` lists them.")] = "direct",
    seed: Annotated[int, Option(help="The same seed gives the same policy.")] = 0,
    option: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="A choice of the agent's own.")] = None,
    wait: Annotated[bool, Option(help="Wait for the job to end. Interrupting leaves it running.")] = True,
    as_json: AsJson = False,
) -> None:
    """Test an agent out of sample, and register it as a model that awaits approval."""
    with connected() as client:
        options = pairs(option, "NAME=VALUE")
        job = client.jobs.submit("train", portfolio_id(client, portfolio), agent=agent, seed=seed, options=options)
        _show_job(_waited(client, job.id) if wait else job, as_json)


@app.command("list")
def list_models(portfolio: OnePortfolio = None, as_json: AsJson = False) -> None:
    """Show the models, the latest first."""
    with connected() as client:
        found = list(client.models.list(portfolio_id=chosen_portfolio(client, portfolio)))
        names = portfolio_names(client)
    rows = [(x.id, names[x.portfolio_id], x.version, x.agent, x.verdict, x.state, x.requested_by) for x in found]
    show(as_json, found, *columns("Model|Portfolio|>Version|Agent|Verdict|State|By", rows, "There are no models."))


@app.command("show")
def show_model(model: Model, as_json: AsJson = False) -> None:
    """Show a model's evidence."""
    from trimtab_models.evidence.report import metrics_table

    with connected() as client:
        found = client.models.get(model)
    evidence = found.evidence
    figures = {found.agent: evidence.metrics} | evidence.baselines
    table = columns("|>".join([f"{evidence.start} to {evidence.end}", *figures]), metrics_table(figures))
    override = ["Approving it needs --override."] * found.needs_override
    show(as_json, found, _state_of(found), evidence.summary, "", *table, "", *evidence.notes, *override)


@app.command()
def approve(
    model: Model,
    reason: Reason,
    override: Annotated[bool, Option("--override", help="Accept that it did worse than equal weight.")] = False,
    as_json: AsJson = False,
) -> None:
    """Put a model into service. For a risk officer who did not train it."""
    with connected() as client:
        found = client.models.approve(model, reason=reason, override=override)
    show(as_json, found, _state_of(found))


@app.command()
def reject(model: Model, reason: Reason, as_json: AsJson = False) -> None:
    """Turn down a pending model. Risk officers only."""
    with connected() as client:
        found = client.models.reject(model, reason=reason)
    show(as_json, found, _state_of(found))


@app.command()
def retire(model: Model, reason: Reason, as_json: AsJson = False) -> None:
    """Take a model out of use for good. Risk officers only."""
    with connected() as client:
        found = client.models.retire(model, reason=reason)
    show(as_json, found, _state_of(found))


@jobs.command("list")
def list_jobs(portfolio: OnePortfolio = None, as_json: AsJson = False) -> None:
    """Show the jobs, the latest first."""
    with connected() as client:
        found = list(client.jobs.list(portfolio_id=chosen_portfolio(client, portfolio)))
        names = portfolio_names(client)
    rows = [(x.id, names[x.portfolio_id], x.kind, x.state, f"{x.progress:.0%}", x.model_id or x.error) for x in found]
    show(as_json, found, *columns("Job|Portfolio|Kind|State|>Done|Outcome", rows, "There are no jobs."))


@jobs.command("wait")
def wait_for_job(job: Job, as_json: AsJson = False) -> None:
    """Wait for a job. It exits 1 unless the job succeeds."""
    with connected() as client:
        _show_job(_waited(client, job), as_json)


@jobs.command("cancel")
def cancel_job(job: Job, as_json: AsJson = False) -> None:
    """Stop a queued or running job."""
    with connected() as client:
        _show_job(client.jobs.cancel(job), as_json)


def _waited(client: "Client", job_id: str) -> "JobView":
    print(f"Waiting for {inert(job_id)}", file=sys.stderr)
    with progress_bar("Working") as progress:
        return client.jobs.wait(job_id, progress=progress)


def _show_job(job: "JobView", as_json: bool) -> None:
    about = {"Job": job.id, "State": job.state, "Model": job.model_id, "Result": job.result and job.result.summary}
    show(as_json, job, *facts(about))


def _state_of(model: "ModelView") -> str:
    return f"Model {model.id} ({model.agent}, version {model.version}) is {model.state}."
