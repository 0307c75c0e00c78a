"""A recurring job with a watermark, in which the params say what fails."""

from airflow.sdk import DAG, task

from airflow_ssis_provider import ExpressionOperator, Foreach, PackageVariable, declare_variables

with DAG("nightly_load", params={"bad": []}):
    declare_variables({"loaded": PackageVariable(0, "Int64", persist=True)})
    with Foreach("stores", enumerator=range(200), variables={"store": 0}, max_error_count=5) as loop:

        @task
        def load(params, ssis):
            if ssis.store in params["bad"]:
                raise ValueError(f"store {ssis.store} has sent no file")

        load()

    loop >> ExpressionOperator(task_id="move", expression="@loaded = @loaded + 1")
