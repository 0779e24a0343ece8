"""Tells Celery workers that a job is waiting. A lost message only delays it until the next sweep."""

import logging

from celery import Celery
from kombu.exceptions import OperationalError
from redis import RedisError

log = logging.getLogger(__name__)

TASK = "trimtab.run_job"


def celery_app(broker_url: str | None) -> Celery:
    """Late acknowledgement stays off: it restarts long tasks without limit, and the lease does its work."""
    app = Celery("trimtab", broker=broker_url, set_as_current=False)
    app.conf.update(
        task_ignore_result=True,
        task_publish_retry=False,
        broker_connection_max_retries=None,
        # Without these, publishing to a frozen Redis hangs.
        broker_transport_options={"socket_timeout": 5, "socket_connect_timeout": 5},
        # CUDA cannot start in a forked child, and a spawned one needs time to import torch.
        worker_pool_start_method="spawn",
        worker_proc_alive_timeout=60,
        worker_disable_prefetch=True,
    )
    return app


class Broker:
    def __init__(self, url: str | None) -> None:
        self.app = celery_app(url) if url else None

    def publish(self, job_id: str, queue: str) -> bool:
        """Call it after the commit. With no broker there is nothing to do: the embedded worker polls."""
        if self.app is None:
            return True
        try:
            with self.app.connection_for_write(transport_options={"max_retries": 0}) as connection:
                self.app.send_task(TASK, (job_id,), queue=queue, connection=connection)
        except (OperationalError, RedisError, OSError) as error:
            log.warning("job %s is stored, and will be published again: %s", job_id, error)
            return False
        return True
