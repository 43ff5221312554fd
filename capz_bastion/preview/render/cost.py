"""Monthly costs as text."""

from collections import Counter
from collections.abc import Iterator, Sequence

import typer

from capz_bastion.preview import cost
from capz_bastion.preview.effect import Effect
from capz_bastion.preview.report import BastionPlan, total_bill
from capz_bastion.text import printable


def cost_lines(effect: Effect) -> Iterator[str]:
    yield from _bill("Cost", effect.bill, changes=_changes(effect))


def total_lines(title: str, bastions: Sequence[BastionPlan]) -> Iterator[str]:
    changes = any(_changes(one.effect) for one in bastions if one.effect)
    lines = list(_bill(title, total_bill(bastions), changes=changes))
    if lines and (failed := sum(bool(one.errors) for one in bastions)):
        lines.insert(-1, f"  Not counted: {failed} with errors.")
    yield from lines


def dollars(items: Sequence[cost.CostItem]) -> str:
    floor = "at least " if any(item.hourly is None for item in items) else ""
    return f"{floor}${cost.total(items):,.2f}"


def _changes(effect: Effect) -> bool:
    return effect.billed_before != effect.billed_after


def _bill(title: str, bill: cost.Bill, *, changes: bool) -> Iterator[str]:
    if not bill.before and not bill.awake:
        return
    idle = f" awake, {dollars(bill.idle)} idle" if bill.idle != bill.awake else ""
    before = f", from {dollars(bill.before)}" if bill.before and changes else ""
    yield f"{title}: {dollars(bill.awake)} a month{idle}{before}"
    rows = {printable(f"{n} x {item.what}"): [item] * n for item, n in Counter(bill.awake).items()}
    for what, items in rows.items():
        price = "no price known" if items[0].hourly is None else dollars(items)
        yield f"  {what:<{max(map(len, rows))}}  {price}"
    basis = f"Second-hand list prices for {cost.REGION}, noted {cost.DATE}; no traffic."
    yield typer.style(f"  {basis}", dim=True)
