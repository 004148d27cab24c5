"""The dagisel command."""
