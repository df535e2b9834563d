"""The PTX audit. The integer kernels may use only the instructions and types that are listed here."""

import re
from functools import lru_cache

COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
STRING = re.compile(r'"[^"\n]*"')
# Directives that end at the line, and labels: neither is closed by a semicolon.
UNTERMINATED = re.compile(
    r"^\s*\.(?:version|target|address_size|file|loc)\b[^\n]*|[\w$]+\s*:(?!:)(?<!::)", re.MULTILINE
)
INSTRUCTION = re.compile(r"(?:^|[;{}])\s*(?:@!?[%\w]+\s+)?([a-z][\w.:]*)(?=[\s;])")
FLOAT_TYPE = re.compile(r"\.(?:b?f16|t?f32|f64|u?e\dm\d)\w*")

INTEGER_OPCODES = frozenset(
    """abs activemask add addc and atom bar barrier bfe bfi bfind bmsk bra brev brx call clz cnot cvt
    cvta exit fence ld lop3 mad match max membar min mov mul neg not or popc prmt red redux ret selp set setp
    shf shfl shl shr st sub subc szext trap vote xor""".split()  # noqa: SIM905
)


class AuditError(Exception):
    """Compiled code does something that its trainer promises not to."""


@lru_cache(maxsize=1)
def statements(ptx: str) -> str:
    """PTX without comments, strings, labels and one-line directives."""
    return UNTERMINATED.sub(" ", STRING.sub("", COMMENT.sub(" ", ptx)))


def instructions(ptx: str) -> set[str]:
    """Every instruction with its modifiers, such as `ld.shared.u32`."""
    return set(INSTRUCTION.findall(statements(ptx)))


def check_self_contained(ptx: str, entry: str) -> None:
    """The one entry point is the expected one, and no code is linked in later, unseen by the audit."""
    text = statements(ptx)
    entries = re.findall(r"\.entry\s+([\w$]+)", text)
    if entries != [entry]:
        raise AuditError(f"{entry}: expected one entry point of that name, found {entries}")
    if re.search(r"\.extern\s+\.func", text):
        raise AuditError(f"{entry}: calls a function outside its own PTX")


def audit_integer(ptx: str, entry: str) -> None:
    """Rejects floats, tensor cores, approximations, and `div` and `rem`, which become float reciprocals."""
    check_self_contained(ptx, entry)
    if floats := sorted(set(FLOAT_TYPE.findall(statements(ptx)))):
        raise AuditError(f"{entry}: uses floating-point types: {', '.join(floats)}")
    if strangers := sorted(op for op in instructions(ptx) if op.split(".")[0] not in INTEGER_OPCODES):
        raise AuditError(
            f"{entry}: uses instructions that are not plain integer ones: {', '.join(strangers)}"
        )
