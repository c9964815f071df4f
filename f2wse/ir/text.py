"""The IR's text form. `parse_region(format_region(region)) == region` for every valid region."""

from f2wse.ir.parser import IRSyntaxError, parse_region
from f2wse.ir.printer import format_expr, format_region

__all__ = ["IRSyntaxError", "format_expr", "format_region", "parse_region"]
