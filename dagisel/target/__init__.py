"""What each chip can do."""
