"""The tables. Rows name a sheet or a member by its name, which never changes.

Importing any of them defines them all, which their foreign keys need. The migrations add the triggers that
keep evidence from being rewritten.
"""

from keepgate_service.models.base import NO_VERDICT, Base
from keepgate_service.models.datasets import Dataset, SliceUse, SplitOverlap, Survey, Vouch
from keepgate_service.models.lab import LedgerEntry, Member, OwnerKey, SignIn, WrongSecret
from keepgate_service.models.runs import Attempt, Checkpoint, Claim, Pod, Run, TransientFile
from keepgate_service.models.scores import ArmScore, RunScore
from keepgate_service.models.sheets import (
    ArmSetting,
    Hold,
    LabFile,
    Release,
    Review,
    Revision,
    StagedSheet,
    StoredJudgement,
    Tag,
)

__all__ = [
    "NO_VERDICT",
    "ArmScore",
    "ArmSetting",
    "Attempt",
    "Base",
    "Checkpoint",
    "Claim",
    "Dataset",
    "Hold",
    "LabFile",
    "LedgerEntry",
    "Member",
    "OwnerKey",
    "Pod",
    "Release",
    "Review",
    "Revision",
    "Run",
    "RunScore",
    "SignIn",
    "SliceUse",
    "SplitOverlap",
    "StagedSheet",
    "StoredJudgement",
    "Survey",
    "Tag",
    "TransientFile",
    "Vouch",
    "WrongSecret",
]
