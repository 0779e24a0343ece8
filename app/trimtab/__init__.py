"""The Trimtab service: REST API, dashboard and commands."""
