"""What Airflow asks of a provider at discovery. It runs for every ``airflow`` command, so it imports nothing."""

from typing import Any


def get_provider_info() -> dict[str, Any]:
    return {
        "package-name": "airflow-provider-ssis",
        "name": "SSIS loops",
        "description": "SSIS For Loop and Foreach containers, and DO_WHILE, as dynamically mapped tasks.",
        "extra-links": ["airflow_ssis_provider.monitoring.link.LoopsLink"],
        "config": {
            "ssis": {
                "description": "Settings of airflow-provider-ssis.",
                "options": {
                    "positions_schema": {
                        "description": "The schema for the table of commit markers, if not the connection's default. "
                        "positions_schema_<conn_id> sets it for one connection.",
                        "version_added": None,
                        "type": "string",
                        "example": "etl",
                        "default": "",
                    }
                },
            }
        },
        "cli": ["airflow_ssis_provider.cli.airflow_commands"],
    }
