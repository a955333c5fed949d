import logging

from shop.pay import charge

log = logging.getLogger(__name__)


def checkout(order, amount, currency):
    charge(order, amount, currency)
    log.info("order %d confirmed", order, extra={"request_id": f"req-{order}"})
    return "confirmed"
