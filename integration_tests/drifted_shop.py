"""One small history with drift in it, for the tests of `status`, the report and `draft`."""

from types import SimpleNamespace

from drifting import DAYS_TO_LEARN, ORDERS, Shop, setting

COMMENT = "# Ask Sales before you change this."
_WITH_SECRET = f"{ORDERS}  - {{name: pay, classification: restricted}}  {COMMENT}\n"


def drifted_shop(project, keys):
    """After ordinary days, `halved` is published with a warning and `held` is refused."""
    shop = Shop(project, keys)
    shop.pipeline("halved")
    shop.totals("totals", "halved")
    shop.pipeline("held", top=setting(action="hold"))
    shop.pipeline("growing")
    shop.pipeline("batches", materialized="incremental")
    project.model("growing", "select *, amount + 7000 as pay from raw_growing", _WITH_SECRET)

    def day(**spoiled):
        return shop.build(growing={"rows": 330 + 30 * shop.day}, **spoiled)

    first = day()
    early = project.cli("status").output
    for _ in range(DAYS_TO_LEARN - 1):
        day()
    bad = day(halved={"rows": 250}, held={"times": 2})
    rerun = project.build("--select", "halved")
    shop.pipeline("young")
    recovered = day()
    assert recovered.success, recovered.output
    return SimpleNamespace(**locals())
