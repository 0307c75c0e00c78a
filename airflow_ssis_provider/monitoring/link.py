"""The link from a loop's tasks to the Loops tab."""

from __future__ import annotations

from typing import Any
from urllib.parse import quote

from airflow.sdk import BaseOperator, BaseOperatorLink, conf


class LoopsLink(BaseOperatorLink):
    name = "Loops"

    def get_link(self, operator: BaseOperator, *, ti_key: Any) -> str:
        base = (conf.get("api", "base_url", fallback="") or "").rstrip("/")
        return f"{base}/dags/{ti_key.dag_id}/runs/{quote(ti_key.run_id, safe='')}/plugin/ssis-loops"
