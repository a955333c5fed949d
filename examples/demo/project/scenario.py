import logging

from shop.checkout import checkout

logging.basicConfig(level=logging.INFO)

for order, currency in [(1040, "USD"), (1041, "eur"), (1042, "EUR"), (1043, "usd")]:
    assert checkout(order, 25, currency) == "confirmed"
print("4 checkouts passed")
