"""
The example DAGs, with the small shop that they work on.

To run them on any Airflow: open a ``Shop``, give Airflow its ``connections`` and ``env`` with ``CONFIG``, and call
``run_examples``.
"""

from dev.demo.examples import CONFIG, DAGS_FOLDER, EXAMPLES, Example, StoppedError, run_examples
from dev.demo.shop import Shop, open_shop

__all__ = ["CONFIG", "DAGS_FOLDER", "EXAMPLES", "Example", "Shop", "StoppedError", "open_shop", "run_examples"]
