"""Findings -> text, JSON, GitHub annotations, SARIF and DAG docs."""
