"""Import the plugin base class from the Task SDK, which loads no ORM model. Airflow's core accepts it too."""

from airflow.sdk.plugins_manager import AirflowPlugin

__all__ = ["AirflowPlugin"]
