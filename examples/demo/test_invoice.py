import unittest
from decimal import Decimal

from invoice import Line, describe, quantities, total

LINES = [Line("tea", "3.35", 2), Line("cup", "5.00"), Line("tea", "3.35")]


class InvoiceTest(unittest.TestCase):
    def test_tax_is_added_and_rounded_to_the_cent(self):
        self.assertEqual(total(LINES), Decimal("15.05"))
        self.assertEqual(total(LINES, tax_percent=10), Decimal("16.56"))

    def test_quantities_add_up_by_name(self):
        self.assertEqual(quantities(LINES), {"tea": 3, "cup": 1})

    def test_a_line_describes_itself(self):
        self.assertEqual(describe(LINES[0]), "2 x tea at 3.35")
