"""One self-contained HTML page on how runs trained, what they score, and why they are wrong."""

from dst_jax.report.findings import Findings, examine
from dst_jax.report.page import render

__all__ = ["Findings", "examine", "render"]
