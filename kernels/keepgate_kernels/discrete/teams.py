"""How a run's work is shared among the blocks that it can have. No choice here changes a result."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from keepgate_kernels.device import Buffer, Device
from keepgate_kernels.discrete.config import DiscreteConfig
from keepgate_kernels.discrete.kernel import TRAIN

TILE_ROWS = TRAIN.constant("TILE_ROWS")
MAX_SLOTS = TRAIN.constant("MAX_SLOTS")
# About one batch in forty commits, so a longer look ahead is nearly always thrown away.
MAX_WINDOW = 128
# A round lasts as long as its slowest block, and under the reads that take in a whole row a frequent token
# is slow. So once a round looks this many coordinates ahead, spare blocks go to cutting its tiles short.
ENOUGH_AHEAD = 24
MAX_CUTS = {"flock": 8, "relation": 8}
# Counting a tile for the guard takes about half as long as scoring one.
AUDIT_TILES = 2


@dataclass(frozen=True)
class Formation:
    """The fields of run.cuh's `Team` that share out the work."""

    size: int
    window: int
    groups: int
    parts: int
    tile_rows: int
    auditors: int
    slot_bits: int
    has_one_tile: bool


@lru_cache(maxsize=8)
def members(device: Device, teams: tuple[Formation, ...]) -> Buffer:
    """The `Member` struct of run.cuh for each block of a launch."""
    sizes = [team.size for team in teams]
    roll = np.empty(sum(sizes), TRAIN.struct("Member"))
    for number, (team, own) in enumerate(
        zip(teams, np.split(roll, np.cumsum(sizes[:-1], dtype=int)), strict=True)
    ):
        own["team"] = number
        own["rank"] = ranks = np.arange(team.size)
        own["ahead"], share = np.divmod(ranks, team.groups * team.parts)
        own["group"], own["part"] = np.divmod(share, team.parts)
    return device.upload(roll)


def reads_beforehand(config: DiscreteConfig, team: Formation) -> bool:
    """Whether the team makes all of a batch's reads before it scores (readings.cuh)."""
    is_slow = config.read == "flock" or (config.read == "relation" and config.sweeps == 1)
    has_one_batch = team.window == 1 and config.batch_rows <= TILE_ROWS
    return is_slow and has_one_batch and config.coordinates > 1 and team.size > 1


def formation(config: DiscreteConfig, blocks: int) -> Formation:
    """Blocks go first to work that is surely needed, rows and then coordinates, and the rest look ahead."""
    audit_tiles = -(-config.guard.rows // TILE_ROWS) if config.guard else 0
    apart = min(-(-audit_tiles // AUDIT_TILES), blocks // 4)
    scorers = blocks - apart
    tiles = -(-config.batch_rows // TILE_ROWS)
    cuts = scorers // (tiles * max(config.coordinates, ENOUGH_AHEAD))
    tile_rows = -(-TILE_ROWS // max(1, min(cuts, MAX_CUTS.get(config.read, 1))))
    parts = min(-(-config.batch_rows // tile_rows), scorers)
    groups = min(config.coordinates, scorers // parts)
    slot_bits = (config.coordinates - 1).bit_length()
    window = min(scorers // (parts * groups), MAX_WINDOW, MAX_SLOTS >> slot_bits)
    size = window * groups * parts + apart
    # With too few blocks to spare for the guard, the scorers help.
    auditors = apart if apart * AUDIT_TILES >= audit_tiles else min(size, audit_tiles)
    return Formation(
        size, window, groups, parts, tile_rows, auditors, slot_bits, config.batch_rows <= tile_rows
    )
