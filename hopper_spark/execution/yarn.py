"""Starts Spark early in YARN's cluster mode, and does not import PySpark elsewhere."""

import os
from collections.abc import Mapping

from hopper_spark.execution.spark_names import GATEWAY_PORT_VARIABLE

CONTAINER_VARIABLE = "CONTAINER_ID"  # YARN sets it in every container.


def is_yarn_cluster_mode() -> bool:
    """Return whether this process is a driver that spark-submit started in a YARN container."""
    return GATEWAY_PORT_VARIABLE in os.environ and CONTAINER_VARIABLE in os.environ


def register_application_master(spark_properties: Mapping[str, str] | None = None) -> None:
    """In YARN's cluster mode, start the session whose creation registers the application master.

    Call this before anything that can take long, such as waiting for a lock, and even if the job
    may not need Spark. It has no effect elsewhere, or if a session is active.

    Raises:
        UserError: Spark does not start.
    """
    if is_yarn_cluster_mode():
        from hopper_spark.execution.spark.session import start_application_master_session

        start_application_master_session(spark_properties or {})
