"""The frame, the style and the scripts of the HTML page."""
