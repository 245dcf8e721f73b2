"""Start values, and the search for the highest of several maxima."""
