"""What the engine needs around it to run inside an Airflow task."""
