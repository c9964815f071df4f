"""Makes one field of those that a run shows to be the same array. With `g(n)%u` being `g(3)%u`:

apply g_n_u over [1:m] = g_3_u[$0-1]    ->    apply g_3_u over [1:m] = g_3_u[$0-1]
"""

from collections.abc import Mapping
from dataclasses import replace

from f2wse.ir import nodes as ir
from f2wse.ir.walk import map_blocks, map_expressions, rewrite


def merged(region: ir.Region, same: Mapping[str, str]) -> ir.Region:
    """`same` gives the field that each alias is. A size records that, since it tells programs apart."""
    if not same:
        return region

    def own(name: str) -> str:
        return same.get(name, name)

    def read(expr: ir.Expr) -> ir.Expr:
        return replace(expr, field=own(expr.field)) if isinstance(expr, ir.Read) else expr

    def renamed(statement: ir.Statement) -> ir.Statement:
        statement = map_expressions(statement, lambda expr: rewrite(expr, read))
        match statement:
            case ir.Apply():
                return replace(statement, field=own(statement.field))
            case ir.Swap():
                return replace(statement, first=own(statement.first), second=own(statement.second))
            case ir.CallOut():
                reads, writes = (
                    tuple(dict.fromkeys(map(own, n))) for n in (statement.reads, statement.writes)
                )
                return replace(statement, reads=reads, writes=writes)
        return map_blocks(statement, lambda body: tuple(map(renamed, body)))

    results = {own(field.name) for field in region.fields if field.intent is ir.Intent.INOUT}
    fields = tuple(
        replace(field, intent=ir.Intent.INOUT if field.name in results else field.intent, apart=None)
        for field in region.fields
        if field.name not in same
    )
    numbers = {field.name: number for number, field in enumerate(region.fields)}
    records = (
        ir.Size(f"f2wse_alias_{numbers[alias]}", numbers[alias] * len(numbers) + numbers[name], known=True)
        for alias, name in same.items()
    )
    return replace(
        region, sizes=(*region.sizes, *records), fields=fields, body=tuple(map(renamed, region.body))
    )


def has_aliases(region: ir.Region) -> bool:
    """Whether only a run can tell which of its fields are one."""
    return any(field.apart is not None for field in region.fields)
