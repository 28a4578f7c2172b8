"""Markdown tables, printed as their rows are measured."""

import os
import re
from pathlib import Path


def describe_machine(daemon):
    info = daemon.get("/v1/info").json()
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{cpu[1] if cpu else os.uname().machine}, {info['isa']}, {info['threads']} threads."


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_head(title, *columns):
    print(f"\n### {title}\n")
    print_row(*columns)
    print("|---" * len(columns) + "|")


def milliseconds(seconds):
    return f"{seconds * 1000:.2f}"
