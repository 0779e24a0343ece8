from trimtab.cli import audit, backup, demo, desk, frontier, plan, profile, research, service, users
from trimtab.cli.output import Commands

app = Commands(
    help="Train portfolio agents, test them against equal weight, and serve rebalances that a risk officer approves.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for part in (research, frontier, profile, demo, service, desk, backup):
    app.add_typer(part.app)
app.add_typer(plan.app, name="plan")
app.add_typer(users.app, name="user")
app.add_typer(audit.app, name="audit")
