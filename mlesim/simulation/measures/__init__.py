"""Performance measures, and the tables that show them."""
