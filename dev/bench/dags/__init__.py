"""The DAGs that are timed. Each function fills the current DAG with a loop of ``count`` iterations."""

TWO_INSERTS = {step: f"insert into done (step, i) values ('{step}', {{}})" for step in "ab"}
READ = "select v from given where id = {}"
