"""Running replicates on threads, processes or a cluster."""
