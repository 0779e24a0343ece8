"""Adds the pages and their static files to the application."""

from importlib import import_module
from pkgutil import iter_modules

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from trimtab.dashboard import pages as folder
from trimtab.dashboard import screens, sign_in
from trimtab.dashboard.rendering import pages, render
from trimtab_models.evidence import report

# Importing a module registers its screens.
for module in iter_modules(folder.__path__):
    import_module(f"{folder.__name__}.{module.name}")
SCREENS = screens.SCREENS

router = pages()


@router.get("/docs")
def api_reference(request: Request) -> Response:
    return render(request, "api.html", spec=request.app.openapi())


@router.get("/static/plotly.min.js")
def plotly_script() -> Response:
    return FileResponse(report.PLOTLY_SCRIPT, headers={"Cache-Control": "max-age=86400"})


def install(app: FastAPI) -> None:
    for each in (router, sign_in.router, screens.router):
        app.include_router(each)
    app.mount("/static", StaticFiles(directory=report.STATIC, packages=[("trimtab.dashboard", "static")]))
