"""Uploaded files, and the form fields that settle how they are read."""

from hashlib import sha256
from typing import Annotated

from fastapi import Depends, Form, UploadFile
from fastapi import File as FileField

from trimtab.web import Name
from trimtab_models.errors import InputError
from trimtab_models.prices.cells import DateOrder, DecimalMark
from trimtab_models.prices.files import File, Hints


class Upload:
    def __init__(
        self,
        files: Annotated[list[UploadFile], FileField(description="CSV, gzipped CSV, a workbook or Parquet.")],
        date_order: Annotated[DateOrder | None, Form(description="Settles dates such as 01/02/2024.")] = None,
        decimal: Annotated[DecimalMark | None, Form(description="Settles numbers such as 85,865.")] = None,
        price_column: Annotated[Name | None, Form(description="The header of the price, if it is unusual.")] = None,
        sheet: Annotated[Name | None, Form(description="Which sheet of a workbook, or * for all.")] = None,
    ) -> None:
        self.files = [File(file.filename or "upload", file.file.read()) for file in files]
        self.hints = Hints(date_order, decimal, price_column, sheet)
        self.digests = {sha256(file.content).hexdigest(): file.name for file in self.files}
        self.identity = [self.hints, self.digests]

    @property
    def only_file(self) -> File:
        if len(self.files) != 1:
            raise InputError(f"send one file, not {len(self.files)}")
        return self.files[0]


Uploaded = Annotated[Upload, Depends()]
Account = Annotated[Name | None, Form(description="Which account, if the file has several.")]
