"""The float trainer's PTX audit: plain integer code, and single floats that every device rounds alike."""

import re

from keepgate_kernels.audit import (
    FLOAT_TYPE,
    INTEGER_OPCODES,
    AuditError,
    check_self_contained,
    instructions,
    statements,
)

# Left out on purpose: `fma`, which the polynomials for exp, log and tanh need and the host does not use;
# anything approximate or flushed to zero; and float atomics, whose order would change the digest.
FLOAT_INSTRUCTION = re.compile(
    r"""(?:add|sub|mul|div|sqrt)\.rn\.f32
    | (?:abs|neg|min|max|selp)\.f32
    | (?:min|max)\.NaN\.f32
    | setp?\.[a-z]+(?:\.[us]32)?\.f32
    | cvt\.rn\.f32\.[us]\d+
    | (?:ld|st|mov)(?:\.\w+)*\.f32""",
    re.VERBOSE,
)


def audit_float(ptx: str, entry: str) -> None:
    """Rejects tensor cores, exponentials, logarithms, tanh, and calls into any library."""
    check_self_contained(ptx, entry)
    if strangers := sorted(op for op in instructions(ptx) if not _is_allowed(op)):
        raise AuditError(f"{entry}: uses instructions that the float hinge may not: {', '.join(strangers)}")
    if others := sorted(set(FLOAT_TYPE.findall(statements(ptx))) - {".f32"}):
        raise AuditError(f"{entry}: uses floating-point types other than f32: {', '.join(others)}")


def _is_allowed(instruction: str) -> bool:
    if FLOAT_TYPE.search(instruction):
        return bool(FLOAT_INSTRUCTION.fullmatch(instruction))
    return instruction.split(".")[0] in INTEGER_OPCODES
