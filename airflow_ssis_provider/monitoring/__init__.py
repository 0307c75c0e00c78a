"""What people see of a loop: the records behind the Loops tab, metrics, documentation and links."""
