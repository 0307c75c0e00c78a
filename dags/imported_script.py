"""An SSIS package whose C# Script Task runs as it stands: it writes a shelf label for each product."""

from airflow_ssis_provider import load_package
from airflow_ssis_provider.steps.scripts.sdk import find_sdk

if find_sdk():  # The other examples need no .NET.
    dag = load_package(
        "packages/Labels.dtsx",
        dag_id="imported_script",
        connections={"Shop database": "shop"},
        tags=["example"],
    )
