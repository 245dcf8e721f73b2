"""Each kind of figure is a function from a result to the panels that show it."""
