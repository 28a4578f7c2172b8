"""Markdown tables, printed as their rows are measured."""


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_head(title, *columns):
    print(f"\n### {title}\n")
    print_row(*columns)
    print("|---" * len(columns) + "|")


def milliseconds(seconds):
    return f"{seconds * 1000:.2f}"
