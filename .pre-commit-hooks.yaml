# Both hooks check whole directories on every commit: changing or deleting one file can break a sensor or an import
# in another, and pre-commit passes no deleted file to a `files` filter.
- id: skipguard
  name: skipguard check
  description: Lint Airflow DAGs with the skipguard of the active environment, which has the DAGs' own dependencies.
  entry: skipguard check
  language: system
  args: [dags]
  pass_filenames: false
  always_run: true

- id: skipguard-isolated
  name: skipguard check
  description: Lint Airflow DAGs in an environment of pre-commit's. Name your Airflow in additional_dependencies.
  entry: skipguard check
  language: python
  # Airflow 3.4 has no build for Python 3.15.
  language_version: python3.14
  args: [dags]
  pass_filenames: false
  always_run: true
