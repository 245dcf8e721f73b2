"""How often `verify` is wrong, on the models, estimators and defects that users bring."""
