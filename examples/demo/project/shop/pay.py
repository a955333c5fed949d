import logging

log = logging.getLogger(__name__)
RATES = {"EUR": 1.08, "USD": 1.0}


def charge(order, amount, currency):
    context = {"request_id": f"req-{order}", "currency": currency}
    log.info("charging order %d", order, extra=context)
    try:
        dollars = amount * RATES[currency]
    except KeyError:
        log.exception("charge failed for order %d", order, extra=context)
    else:
        log.info("charged %.2f dollars", dollars, extra=context)
