"""Gives the tenant with a deadline the fewest SMs that keep it, and the other the rest."""

import json
import sys
from typing import Any


def send(**message: object) -> None:
    print(json.dumps(message), flush=True)


def decide(view: dict[str, Any]) -> None:
    tenants, sms = view["tenants"], list(range(len(view["device"]["sm_sides"])))
    if [tenant["deadline_ns"] is None for tenant in tenants] != [False, True]:
        return send(refusal="it needs a tenant with a deadline, and then one without")
    allowed = tenants[0]["deadline_ns"] / (1 + view["params"]["margin"] / 100)
    grain = view["device"]["sm_grain"]
    for count in range(grain, len(sms), grain):
        plan = [{"sms": sms[:count]}, {"sms": sms[count:]}]
        send(ask={"tenant": 0, "among": plan})
        if json.loads(input())["p99_ns"] <= allowed:
            return send(plan=plan)
    return send(refusal=f"`{tenants[0]['name']}` is too slow on any number of SMs")


for line in sys.stdin:
    decide(json.loads(line))
