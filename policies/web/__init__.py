"""The Airflow plugin: pages and REST endpoints, and the client that the command uses for them."""

URL_PREFIX = "skipguard"
API_PREFIX = "api/v1"
