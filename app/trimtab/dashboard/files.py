"""The inputs for uploading a file, and for settling how it is read."""

from trimtab.dashboard.inputs import Choice, Day, Files, Input
from trimtab.dashboard.screens import Post
from trimtab.uploads import Upload
from trimtab_models.errors import InputError

FOLD = "How to read the file"
ORDERS = {"dmy": "Day first", "mdy": "Month first"}
MARKS = {"point": "Point", "comma": "Comma"}
HINTS = (
    Choice("date_order", "Date order", "Settles 01/02/2024.", options=ORDERS, empty="From the file", fold=FOLD),
    Choice("decimal", "Decimal mark", "Settles 85,865.", options=MARKS, empty="From the file", fold=FOLD),
    Input("price_column", "Price column", "Its header, if that is unusual.", fold=FOLD),
    Input("sheet", "Sheet", "Of a workbook, or * for all.", fold=FOLD),
)
ACCOUNT = Input("account", "Account", "If the file has several.", fold=FOLD)
AS_OF = Day("as_of", "Date of the figures", "By default, today.", fold=FOLD)


def files(label: str, hint: str = "CSV, gzipped CSV, a workbook or Parquet.") -> tuple[Input, ...]:
    return Files("files", label, hint), *HINTS


def upload(post: Post) -> Upload:
    values = post.form.values()
    if not post.files:
        post.form.mistakes["files"] = "choose a file"
        raise InputError("no file was chosen")
    return Upload(post.files, **{hint.name: values.get(hint.name) for hint in HINTS})
