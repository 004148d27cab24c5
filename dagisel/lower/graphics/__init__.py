"""What only shaders and images need. A compute kernel never imports it."""
