"""Seeded data that varies as an application's does: in its values, its gaps and its amount."""

import datetime
import decimal
import random
import uuid

NULLABLE = ["note", "quantity", "price", "weight", "gift", "due", "paid", "token", "details"]


class Samples(random.Random):
    def size(self):
        return self.choice([1, 2, 3, self.randint(4, 40)])

    def text(self):
        return "zq-" + "".join(self.choices("abc'\"\\%;$-/*é ", k=self.randint(0, 12)))

    def number(self):
        return self.randint(-1, 1) * self.randint(0, 10 ** self.randint(1, 9))

    def moment(self):
        return datetime.datetime.fromtimestamp(self.randint(0, 2**31), datetime.UTC)

    def token(self):
        return uuid.UUID(int=self.getrandbits(128))

    def several(self, make):
        return [make() for _ in range(self.size())]

    def order(self):
        """Values for the columns in NULLABLE, about half of them None."""
        values = [
            self.text(),
            self.number(),
            decimal.Decimal(self.number()) / 100,
            self.uniform(-1e9, 1e9),
            self.random() < 0.5,
            self.moment().date(),
            self.moment(),
            self.token(),
            {"key": self.text()},
        ]
        pairs = zip(NULLABLE, values, strict=True)
        return {column: self.choice([value, None]) for column, value in pairs}
