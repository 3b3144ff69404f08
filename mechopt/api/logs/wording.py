"""What a decision from a log assumes, and what it must warn of."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context

from mechopt.formulations.logs.problem import BidLog
from mechopt.solvers.logs.search import Finding

_FEW_AUCTIONS = 200
_KNOWING = {
    "known": "knowing how many bid",
    "unknown": "not knowing how many bid",
    "hidden": "knowing how many might bid, some of whom the reserve kept out",
}


def money(number: float) -> str:
    return f"{number:,.0f}" if 1000 <= abs(number) < 1e15 else f"{number + 0.0:.4g}"


def percent(share: float) -> str:
    return f"{share:+.2%}" if round(share, 4) else "0.00%"


def level(log: BidLog, number: float) -> str:
    """A reserve or a fallback, rounded to the bidders' side so that a price that many bid is not just missed."""
    rounded = Context(6, ROUND_CEILING if log.procurement else ROUND_FLOOR).create_decimal(f"{number:.14g}").normalize()
    text = f"{rounded:,f}" if 1e-6 < number < 1e15 else f"{rounded:g}"
    return f"{text} x appraisal" if log.appraised else text


def policy_name(log: BidLog, reserve: float | None) -> str:
    if reserve is None:
        return "the existing reserves" if log.has_reserves else "no reserve"
    return f"a reserve of {level(log, reserve)}"


def assumptions(log: BidLog, finding: Finding) -> str:
    values = "costs" if log.procurement else "values"
    if finding.refuted:
        reading = "no bid is made at a loss"
    elif log.rule == "second-price":
        reading = f"each bid is its bidder's private {values[:-1]}"
    else:
        reading = f"symmetric bidders with independent private {values}{'' if finding.alike else ' given the lot'}"
    if log.rule == "first-price" and not finding.refuted:
        reading += f", risk-neutral and in equilibrium, {_KNOWING[str(finding.rivals)]}"
    elif log.rule == "ascending":
        reading += ", all in the log; the best bid is the price, and the runner-up went to their limit"
    fallback = "a contract not awarded costs" if log.procurement else "an unsold lot is worth"
    worth = level(log, log.fallback) if log.fallback else "nothing"
    return f"Assumes: {reading}; {fallback} {worth}; the same bidders come whatever the reserve."


def cautions(log: BidLog, finding: Finding) -> list[str]:
    lots, notes = log.lots, []
    lone = int((lots.size == 1).sum())
    if finding.refuted:
        notes.append(
            "The best bids are too spread out for an equilibrium: unshaded, a handful of lots would hold most of "
            "the value. So no bid is unshaded, and each gain is a floor. Check the rule, or add an appraisal."
        )
    elif finding.alike is False:
        remedy = "A filter or a better appraisal would help."
        differ = "Bids in one auction move together, so lots differ in ways that the log does not show."
        if log.rule == "first-price":
            notes.append(f"{differ} Shading is therefore measured from the gap between the two best bids. {remedy}")
        else:
            notes.append(
                f"{differ} The winners' hidden limits are then only bounded: the estimate is optimistic, and its "
                f"interval is widened down to the case that no winner would have gone further. {remedy}"
            )
    elif finding.rivals == "hidden":
        notes.append(
            "Bids vary with a number of rivals that the reserve hides, or else lots differ a little. The interval "
            "spans both readings, and a gain from a slightly stricter reserve may be understated."
        )
    if log.has_reserves:
        notes.append(
            "A new reserve applies where it is stricter than the existing one. The log cannot judge a looser one, "
            "since the bids that it would admit were never made."
        )
    elif lone and log.rule == "second-price":
        notes.append(
            f"{lone:,} auctions have one bid, and are taken to have sold for nothing. If a reserve or an opening bid "
            "set their price, name it as `reserve`, or the gain is overstated."
        )
    elif lone and finding.rivals == "known":
        notes.append(f"{lone:,} auctions have one bid, which is taken as that bidder's limit.")
    if len(lots) < _FEW_AUCTIONS:
        notes.append(f"With only {len(lots)} auctions the interval is itself rough.")
    if log.set_aside:
        reasons = "; ".join(f"{count:,} {reason}" for reason, count in log.set_aside.items())
        return [*notes, f"Rows set aside: {reasons}."]
    return [*notes, "No row was set aside."]
