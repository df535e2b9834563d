"""Decided sheets' scores, copied out of their runs so that an index can keep them in order."""

from datetime import datetime
from typing import Any

from sqlalchemy import Double
from sqlalchemy.orm import Mapped, mapped_column

from keepgate_service.models.base import BYTEWISE, Base, Key

# SQLite then keeps the rows in their key's order, with no second copy for it.
_IN_KEY_ORDER: dict[str, Any] = {"sqlite_with_rowid": False}


class RunScore(Base):
    """Only finite values are scores."""

    __tablename__ = "run_scores"
    __table_args__ = (_IN_KEY_ORDER,)
    metric: Mapped[Key]
    value: Mapped[float] = mapped_column(Double, primary_key=True)
    run: Mapped[int] = mapped_column(primary_key=True)


class ArmScore(Base):
    """An arm's place on its dataset's board for one metric."""

    __tablename__ = "arm_scores"
    __table_args__ = (_IN_KEY_ORDER,)
    dataset: Mapped[Key]
    metric: Mapped[Key]
    group: Mapped[Key]
    mean: Mapped[float] = mapped_column(Double, primary_key=True)
    decided_at: Mapped[datetime] = mapped_column(primary_key=True)
    sheet: Mapped[Key]
    arm: Mapped[str] = mapped_column(BYTEWISE, primary_key=True)
