"""The job runner, with its Celery and embedded front ends."""
