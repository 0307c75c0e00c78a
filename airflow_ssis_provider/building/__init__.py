"""Reads a DAG as a model, and makes the tasks that stand for a model."""
