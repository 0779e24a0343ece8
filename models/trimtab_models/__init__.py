"""The quantitative library. It knows nothing of HTTP, SQL, Celery or settings."""
