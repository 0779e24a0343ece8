"""Opens a portfolio."""

from trimtab.books.routes import read_statement
from trimtab.dashboard.files import ACCOUNT, AS_OF, files, upload
from trimtab.dashboard.inputs import SYMBOL, Choice, Day, Input, Number, Rows, Several
from trimtab.dashboard.mandates import MANDATE, TERMS, mandate_in
from trimtab.dashboard.names import names_of
from trimtab.dashboard.screens import MANAGER, Context, Done, Post, Visit, screen
from trimtab.datasets.tables import Dataset
from trimtab.portfolios.routes import open_portfolio
from trimtab.portfolios.schemas import NewPortfolio
from trimtab_models.market.terms import Terms

OTHER = "Other assets"
DATASET = Choice("dataset_id", "Dataset", required=True)
QUANTITY = Number("quantity", "Quantity", required=True)
OUTSIDE = (SYMBOL, QUANTITY, Number("price", "Price", required=True), Day("date", "Priced on", required=True))


@screen("/open", "opening.html", roles=MANAGER)
def opening(visit: Visit) -> Context:
    datasets = names_of(visit.session, Dataset)
    chosen = DATASET.text(visit.filter.typed) or (next(iter(datasets)) if len(datasets) == 1 else None)
    return {"datasets": datasets, "values": {"dataset_id": chosen, "terms": Terms().model_dump()}}


@opening.action(MANAGER, DATASET, *files("A broker's file of positions"), ACCOUNT, AS_OF)
def read(post: Post) -> Context:
    values = post.form.values()
    found = read_statement(
        values["dataset_id"], post.user, upload(post), post.database, values.get("account"), values.get("as_of")
    )
    return {"statement": found.model_dump() | {"dataset_id": values["dataset_id"]}}


@opening.action(
    MANAGER,
    Input("name", "Name", required=True),
    DATASET,
    Number("cash", "Cash", required=True),
    Rows("positions", "Positions", columns=(SYMBOL, QUANTITY)),
    *MANDATE,
    *TERMS,
    Several("symbols", "Assets that it may hold", "Symbols, with commas. By default, all the dataset has.", fold=OTHER),
    Rows("outside", "Outside positions", "Counted in the value and limits, never traded.", columns=OUTSIDE, fold=OTHER),
)
def create(post: Post) -> Done:
    made = open_portfolio(post.form.body(NewPortfolio, mandate=mandate_in(post.form)), post.user, post.once)
    return Done("The portfolio is open.", f"/portfolios/{made.id}")
