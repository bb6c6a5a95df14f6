"""Totals for a small shop's invoices. The style is dated on purpose: it is what the demo's agents work on."""

import os
from decimal import Decimal, ROUND_HALF_UP
import sys
from typing import Dict, List, Optional

CENT = Decimal("0.01")


class Line(object):
    def __init__(self, name: str, price: str, quantity: int = 1) -> None:
        self.name = name
        self.price = Decimal(price)
        self.quantity = quantity


def total(lines: List[Line], tax_percent: Optional[int] = None) -> Decimal:
    amount = sum((line.price * line.quantity for line in lines), Decimal(0))
    if not tax_percent is None:
        amount += amount * tax_percent / 100
    return amount.quantize(CENT, rounding=ROUND_HALF_UP)


def quantities(lines: List[Line]) -> Dict[str, int]:
    counts: Dict[str, int] = {}
    for line in lines:
        counts[line.name] = counts.get(line.name, 0) + line.quantity
    return counts


def describe(line: Line) -> str:
    return "{} x {} at {}".format(line.quantity, line.name, line.price)
