"""The order of a sheet's judged arms, and whether one of them can be called the best."""

import math
from typing import Any

from sqlalchemy import select

from keepgate.display import sound_effects
from keepgate.sheet.model import Sheet
from keepgate.sheet.parts import VERDICTS
from keepgate_service.context import Db
from keepgate_service.dashboard.formats import naturally
from keepgate_service.models import Run
from keepgate_service.states import Status
from keepgate_service.store.scores import mean_of


def rank_arms(db: Db, definition: Sheet, judgement: dict[str, Any] | None) -> tuple[list[str], str | None]:
    """By verdict and then by the main metric; and the best of several kept arms, if one is ahead."""
    arms = naturally(definition.judged_arms)
    if not judgement:
        return arms, None
    main = definition.names.main("")
    declared = (definition.facts(arm).metrics.get(main) for arm in arms)
    directions = {facts and facts.better for facts in declared}
    sign = -1 if directions == {"lower"} else 1
    ended = Run.sheet == definition.name, Run.status == Status.FINISHED
    means = db.execute(select(Run.arm, mean_of(main)).where(*ended).group_by(Run.arm))
    scores = {arm: sign * mean for arm, mean in means if mean is not None}
    verdicts = {arm: judgement["arms"][arm]["verdict"] for arm in arms}
    kept = [arm for arm in arms if verdicts[arm] == "KEEP"]
    # Kept arms go by the lead over their strongest control, since that may have been measured on the slice.
    leads = {
        arm: [sign * each["estimate"] for each in sound_effects(judgement, arm) if each["metric"] == main]
        for arm in kept
    }
    if all(leads.values()):
        scores |= {arm: min(leads[arm]) for arm in kept}
    places = {arm: (VERDICTS.index(verdicts[arm]), -scores.get(arm, -math.inf)) for arm in arms}
    arms.sort(key=places.__getitem__)
    is_ahead = len(kept) > 1 and places[arms[0]] < places[arms[1]]
    return arms, arms[0] if is_ahead and directions in ({"lower"}, {"higher"}) else None
