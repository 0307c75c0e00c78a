"""Translates the T-SQL that is on its lists, and refuses all else. Only a running task imports it."""
