"""Random pixel shaders. Each statement can write its IR, and can work out its results in every lane of a wave."""
