"""`mlesim models`."""

from mlesim.cli import options
from mlesim.cli.console import running

_CALLS = """A call, in quotes, builds a model from others:
  mixture(normal, normal)     zero_inflated(poisson)     truncated(weibull, low=entry)
  censored(weibull, at=5)     censored(weibull, stop_share=0.6)"""


def models(json: options.Json = False) -> None:
    """List the built-in families, with their parameters."""
    with running(json) as console:
        from mlesim.distributions import FAMILIES
        from mlesim.distributions.families import SIZED_FAMILIES

        families = {
            name: {
                "params": {key: str(domain) for key, domain in model.params.items()},
                "constants": {key: model.fixed.get(key) for key in model.constants},
                "support": str(model.support),
            }
            for name, model in FAMILIES.items()
        }
        rows = [("family", "data in", "parameters")]
        for name, model in FAMILIES.items():
            parts = [f"{key} in {domain}" for key, domain in model.params.items()]
            parts += [f"--fix {key}={model.fixed.get(key, '...')}" for key in model.constants]
            rows.append((name, str(model.support), "; ".join(parts)))
        first, second = (max(len(row[j]) for row in rows) for j in (0, 1))
        lines = [f"{name:{first}}  {support:{second}}  {params}" for name, support, params in rows]
        sized = ", ".join(f"{name}(3)" for name in SIZED_FAMILIES)
        lines += ["", f"These take a size: {sized}.", _CALLS]
        console.show(lambda: "\n".join(lines), lambda: families)
