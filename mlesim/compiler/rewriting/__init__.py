"""Equal forms of a graph that keep their digits where the written one would lose them."""
