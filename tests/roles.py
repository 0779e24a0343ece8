"""Who may make each call. `*` stands for an id, and braces list endings."""

import re


def spelt_out(rules):
    found = {}
    for callers, text in rules.items():
        for word in text.split():
            if word.isupper():
                method = word
                continue
            stem, _, ends = word.rstrip("}").partition("{")
            found |= {f"{method} {stem}{end}": callers for end in ends.split(",")}
    return found


def starred(route):
    return re.sub(r"{\w+}", "*", str(route))


ANYONE = {"viewer", "manager", "officer", "admin"}
PUBLIC = ANYONE | {"nobody", "stranger"}
RULES = spelt_out(
    {
        frozenset(PUBLIC): "GET /healthz /readyz",
        frozenset(ANYONE): """
        GET /metrics /v1/agents /v1/comparison /v1/trades /v1/trips /v1/halts /v1/deputies /v1/tokens /v1/me
        /v1/me/email /v1/audit /v1/audit/{export,checkpoint,key,receipts/*} /v1/jobs /v1/jobs/*
        /v1/datasets /v1/datasets/* /v1/datasets/*/{versions,actions}
        /v1/portfolios /v1/portfolios/* /v1/portfolios/*/{holdings,mandates,reconciliations,model,appointments}
        /v1/portfolios/*/{schedule,tracking,rejections,breakers}
        /v1/models /v1/models/* /v1/models/*/{curves,card,card.html}
        /v1/proposals /v1/proposals/* /v1/proposals/*/{risk,comments,orders.csv,orders.xlsx,orders.fix,pack.zip}
        POST /v1/proposals/*/replay /v1/tokens /v1/me/{password,email,email/test}""",
        frozenset({"manager"}): """
        POST /v1/datasets /v1/datasets/*/{prices,signals,statements} /v1/jobs /v1/jobs/*/cancel
        /v1/portfolios /v1/portfolios/*/{cash,reserves,reserves/*/release,outside,reconciliations,proposals,schedule}
        /v1/reconciliations/*/apply /v1/proposals/*/{fills,fills/file}""",
        frozenset({"officer"}): """
        POST /v1/portfolios/*/{mandate,mandate/groups,breakers} /v1/models/*/{approve,reject,retire,rollback}
        /v1/proposals/*/{approve,amend,reject,cancel} /v1/trips/*/reset /v1/halts/*/resume /v1/deputies""",
        frozenset({"manager", "officer"}): """
        POST /v1/datasets/*/{splits,splits/dismiss,renames,delistings} /v1/proposals/*/comments /v1/halts""",
        # The last two are tried on other people's tokens and deputies.
        frozenset({"admin"}): """
        GET /v1/users /v1/webhooks /v1/deliveries
        POST /v1/users /v1/users/*/{disable,enable,reset,roles} /v1/webhooks /v1/webhooks/*/{remove,test}
        /v1/deliveries/*/retry /v1/tokens/*/revoke /v1/deputies/*/end""",
    }
)
OPEN_PAGES = {
    *("GET /docs", "GET /openapi.json", "GET /static", "GET /static/plotly.min.js"),
    *("GET /sign-in", "POST /sign-in", "GET /sign-in/sso", "GET /sign-in/sso/callback"),
}
