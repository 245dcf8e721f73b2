"""The sequential rule that turns replicates at several n into verdicts on limits."""
