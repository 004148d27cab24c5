"""Machine IR: its model, its printer and its parser."""
