"""Shell scripts as registered commands."""

from keepgate_workers.programs.registry import parse_command

PREAMBLE = """#!/bin/sh
say() { printf '{"step": %s, "metrics": {"top1": %s}%s}\\n' "$1" "$2" "$3"; }
"""
WHOLE = "say 0 0; say 3 1; say 10 2"


def registered(tmp_path, script):
    program = tmp_path / "my trainer"
    program.write_text(PREAMBLE + script)
    program.chmod(0o755)
    return parse_command(f"mine={program}")


def curve(updates):
    return {u.checkpoint.step: u.checkpoint.metrics["top1"] for u in updates if u.checkpoint}
