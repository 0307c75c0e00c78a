"""The built-in functions. Importing a module registers those in it."""

from airflow_ssis_provider.expressions.functions import dates, numbers, strings
from airflow_ssis_provider.expressions.functions.registry import BuiltinParameter, check_count, find_function

__all__ = ["BuiltinParameter", "check_count", "dates", "find_function", "numbers", "strings"]
